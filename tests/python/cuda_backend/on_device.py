"""CUDA tensors and models, against the CPU. test_cuda.py runs this file, which on a machine with a
GPU also runs by itself: pytest --noconftest tests/python/cuda_backend/on_device.py
"""

import copy
import gc
import io
import sys

import pytest
import torch
from torch import nn

import tiny
import twofour
from cuda_backend import stand_in
from twofour._devices.cuda import runtime as _runtime
from twofour.torch import SparseLinear, convert
from twofour.torch._layers import table_products

if stand_in.is_needed():
    stand_in.install()

pytestmark = pytest.mark.filterwarnings("error::twofour.cuda.SlowProductWarning")
F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
CONVERSIONS = r'\.to\("cuda", torch\.float16\).*\.to\("cuda", torch\.bfloat16\)'


def random(*shape, dtype=F16, seed=0):
    return torch.from_numpy(tiny.weights(*shape, seed=seed)).to(dtype)


def matrix(rows=24, cols=75, dtype=F16, bits=None):
    s = twofour.compress(twofour.prune(random(rows, cols, dtype=dtype, seed=1)))
    return twofour.quantize(s, bits, 32 if bits == 4 else None) if bits else s


def assert_close(on_gpu, on_cpu, roundings=2):
    """Within some roundings of the largest value. A float32 result may come from TF32."""
    assert (on_gpu.device.type, on_gpu.dtype) == ("cuda", on_cpu.dtype)
    unit = torch.finfo(BF16 if on_cpu.dtype is BF16 else F16).eps
    bound = roundings * unit * on_cpu.abs().max().item()
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, rtol=0, atol=bound)


def assert_same(on_gpu, on_cpu):
    assert on_gpu.is_cuda
    torch.testing.assert_close(on_gpu.cpu(), torch.as_tensor(on_cpu), rtol=0, atol=0)


def assert_same_matrix(on_gpu, on_cpu):
    assert on_gpu.device == torch.device("cuda", torch.cuda.current_device())
    for name in ("shape", "bits", "group_size"):
        assert getattr(on_gpu, name) == getattr(on_cpu, name)
    for name in ("values", "metadata", "scales")[: 2 if on_cpu.scales is None else 3]:
        assert_same(getattr(on_gpu, name), getattr(on_cpu, name))
    assert_same(on_gpu.to_dense(), on_cpu.to_dense())


# ---- Matrices ----


def test_the_back_end_is_available():
    assert twofour.cuda.is_available()
    assert not twofour.cuda.is_available(f"cuda:{torch.cuda.device_count()}")


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
@pytest.mark.parametrize("method", ["strip", "tile"])
def test_prune_and_compress_give_the_cpus_bytes(dtype, method):
    w = random(2, 21, 9, dtype=dtype).mT
    pruned = twofour.prune(w.cuda(), method)
    assert_same(pruned, twofour.prune(w, method))
    assert twofour.is_sparse(pruned) and not twofour.is_sparse(w.cuda())
    assert_same_matrix(twofour.compress(pruned[1]), twofour.compress(pruned[1].cpu()))


@pytest.mark.parametrize("bits", [None, 8, 4])
def test_a_matrix_moves_without_loss(bits):
    s = matrix(bits=bits)
    moved = s.to("cuda")
    assert_same_matrix(moved, s)
    assert moved.to("cuda") is moved and moved.nbytes == s.nbytes
    assert moved.to("cpu").device.type == "cpu"
    assert_same_matrix(moved, moved.to("cpu"))
    assert_same_matrix(copy.copy(moved), s)
    parts = moved.values, moved.metadata, s.shape, moved.scales, bits or 8, s.group_size
    assert_same_matrix(twofour.SparseMatrix.from_parts(*parts), s)
    moved.values.zero_()
    assert_same_matrix(moved, s)
    if bits:
        assert_same_matrix(twofour.quantize(matrix().to("cuda"), bits, s.group_size), s)


@pytest.mark.parametrize("shape", [(0, 8), (3, 0)])
def test_empty_matrices(shape):
    s = twofour.compress(torch.zeros(shape).cuda()).to(F16)
    assert_same(s @ random(shape[1], 2).cuda(), torch.zeros(shape[0], 2, dtype=F16))


# ---- Products ----


@pytest.mark.parametrize(("dtype", "bits"), [(F16, None), (BF16, None), (F16, 8), (BF16, 4)])
@pytest.mark.parametrize("lead", [(), (2, 20)])
def test_linear(dtype, bits, lead):
    s, x, bias = matrix(dtype=dtype, bits=bits), random(*lead, 75, dtype=dtype), random(24)
    y = twofour.linear(x.cuda(), s.to("cuda"), bias.cuda(), "gelu")
    assert_close(y, twofour.linear(x, s, bias, "gelu"))
    plan = twofour.plan(x.cuda(), s.to("cuda").T)
    assert plan.backend == "cuda" and not plan.copies_weights


def test_integers_are_exact():
    s = twofour.compress(twofour.prune((random(24, 75) * 30).to(torch.int8)))
    x, bias = (random(5, 75) * 30).to(torch.int8), torch.arange(24, dtype=torch.int32)
    assert_same(twofour.linear(x.cuda(), s.to("cuda"), bias.cuda()), twofour.linear(x, s, bias))


def test_quantized_inputs():
    s, x = matrix(bits=8), random(5, 75, dtype=F32)
    y = twofour.linear(x.cuda(), s.to("cuda"), quantize_inputs=True)
    torch.testing.assert_close(y.cpu(), twofour.linear(x, s, quantize_inputs=True))


def test_fp8():
    if torch.cuda.get_device_capability() < (8, 9):
        pytest.skip("fp8 tensor cores start at sm_89")
    fp8 = torch.float8_e4m3fn
    s, x = twofour.compress(matrix().to_dense().to(fp8)), random(75, 3, dtype=fp8)
    assert_close(s.to("cuda") @ x.cuda(), s @ x)


def test_the_whole_epilogue_on_batches():
    s, b = matrix(), random(2, 2, 3, 75).mT
    terms = {"alpha": random(3), "c": random(2, 1, 24, 3), "bias": random(24, 1)}
    out = torch.empty(2, 2, 24, 3, device="cuda")
    on_gpu = {name: term.cuda() for name, term in terms.items()}
    assert twofour.matmul(s.to("cuda"), b.cuda(), beta=2, out=out, **on_gpu) is out
    assert_close(out, twofour.matmul(s, b, beta=2, out=torch.empty(out.shape), **terms))


@pytest.mark.parametrize("bits", [None, 4])
def test_transposed_products_and_gradients(bits):
    s, g = matrix(bits=bits), random(5, 24)
    assert_close(g.cuda() @ s.to("cuda"), g @ s)
    assert_close(s.to("cuda").T @ g[0].cuda(), s.T @ g[0])

    def gradients(device):
        x, bias = (random(*shape).to(device).requires_grad_() for shape in ((5, 75), (24,)))
        y = twofour.linear(x, s.to(device), bias, "tanh")
        return torch.autograd.grad(y, (x, bias), g.to(device))

    for on_gpu, on_cpu in zip(gradients("cuda"), gradients("cpu"), strict=True):
        assert_close(on_gpu, on_cpu, 8)


def test_float32_that_is_one_of_two_runs_as_tf32():
    w = random(24, 75, dtype=F32) * (torch.arange(75) % 2 == torch.arange(24)[:, None] % 2)
    s, x = twofour.compress(w), random(5, 75, dtype=F32)
    for moved in (s.to("cuda"), twofour.compress(w.cuda())):
        assert twofour.plan(x.cuda(), moved.T).arithmetic == "tf32"
        assert_close(twofour.linear(x.cuda(), moved), twofour.linear(x, s))
        assert_same_matrix(moved, s)
        assert_same_matrix(moved.to(BF16), s.to(BF16))


def test_other_float32_names_the_conversions():
    s, x = matrix(dtype=F32).to("cuda"), random(75).cuda()
    with pytest.raises(ValueError, match=CONVERSIONS):
        s @ x.float()
    assert_close(s.to("cuda", F16) @ x, matrix(dtype=F32).to(F16) @ x.cpu())


def test_a_product_without_tensor_cores_warns():
    s, x = matrix(bits=8), random(75, dtype=F32)
    with pytest.warns(twofour.cuda.SlowProductWarning, match="float32 inputs under int8 weights"):
        assert_close(s.to("cuda") @ x.cuda(), s @ x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s, x: s @ x.cpu(), "operand is on the device cpu, but the call runs on cuda"),
        (lambda s, x: s.to("cpu") @ x, "operand is on the device cuda.*runs on cpu"),
        (lambda s, x: twofour.linear(x, s, random(24)), "bias is on the device cpu"),
        (lambda s, x: s @ x.double(), "is float64"),
        (lambda s, x: s @ x[1:], r"shapes \(24, 75\) and \(74,\)"),
        (lambda s, x: twofour.matmul(s, x, bias=x), "does not broadcast"),
        (lambda s, x: twofour.matmul(s, x, isa="avx2"), "isa chooses among a CPU's"),
        (lambda s, x: twofour.compress(x[None]), "row 0"),
        (lambda s, x: twofour.prune(x * torch.nan), "NaN"),
        (lambda s, x: twofour.compress(s.to_dense().float() * 1e5).to(F16), "too large"),
        (lambda s, x: s.to("meta"), "not on meta"),
        (lambda s, x: twofour.cuda.pin_weights(s.to("cpu")), "on a GPU"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(matrix().to("cuda"), random(75).cuda())


def test_a_graph_captures_a_product_with_a_workspace_on_the_current_stream():
    s = matrix(16, 2048)
    moved, x, stream = s.to("cuda"), random(2048).cuda(), torch.cuda.Stream()
    assert twofour.plan(x, moved.T).workspace_bytes > 0
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        twofour.linear(x, moved)
    graph = stand_in.Graph() if stand_in.is_needed() else torch.cuda.CUDAGraph()
    capturing = getattr(graph, "capturing", lambda on: torch.cuda.graph(graph, stream=on))
    with capturing(stream):
        y = twofour.linear(x, moved)
    x.copy_(random(2048, seed=7))
    graph.replay()
    assert_close(y, s @ x.cpu())


def test_a_gpu_that_is_not_the_current_one():
    if torch.cuda.device_count() < 2:
        pytest.skip("this needs two GPUs")
    s, x = matrix().to("cuda:0").to("cuda:1"), random(75)
    assert_close(s @ x.to("cuda:1"), matrix() @ x)
    assert torch.cuda.current_device() == 0
    with pytest.raises(ValueError, match="device cuda:0, but the call runs on cuda:1"):
        s @ x.cuda()


def test_searches_are_saved_and_loaded(tmp_path):
    s, x, path = matrix().to("cuda"), random(75, 2).cuda(), tmp_path / "searches.txt"
    with twofour.cuda.search():
        assert_close(s @ x, matrix() @ x.cpu())
    twofour.cuda.save_searches(path)
    header, line = path.read_text().splitlines()
    twofour.cuda.forget_searches()
    # Which kernel wins is up to the clock, so the file is made to name one that no plan would.
    wide = torch.zeros(75, 64, dtype=F16, device="cuda")
    unlikely, product = twofour.plan(s, wide).kernel, line.partition("\t")[0]
    assert twofour.plan(s, x).kernel != unlikely
    path.write_text(f"{header}\n{product}\t{unlikely}\t1\n")
    twofour.cuda.load_searches(path)
    assert twofour.plan(s, x).kernel == unlikely
    twofour.cuda.forget_searches()
    path.write_text("something else")
    with pytest.raises(ValueError, match=r"searches\.txt"):
        twofour.cuda.load_searches(path)


def test_pinned_weights():
    layer, x = SparseLinear(matrix()).cuda(), random(75)
    if not twofour.cuda.pin_weights(layer):
        pytest.skip("this GPU sets no L2 aside")
    assert_close(layer(x.cuda()), matrix() @ x)
    _runtime.kernels().set_aside_l2(0)
    with pytest.raises(ValueError, match="pin_weights needs part of L2"):  # so the product asks
        layer(x.cuda())
    twofour.cuda.unpin_weights()
    assert_close(layer(x.cuda()), matrix() @ x)


# ---- Models ----


def small(**options):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(75, 24), nn.LayerNorm(24), nn.Linear(24, 10))
    return convert(layers, prune="magnitude", **options)


def logits(model):
    with torch.no_grad():
        return model(torch.tensor(tiny.TOKENS, device=model.device)).logits


@pytest.mark.parametrize(
    ("kind", "quantize"), [("gpt2", None), ("llama-tied", "int8"), ("mixtral", "int4")]
)
def test_a_loaded_model_runs_and_saves(kind, quantize, tmp_path, monkeypatch):
    monkeypatch.setattr(table_products, "_GPU_SLAB_WEIGHTS", 1000)
    twofour.save(convert(tiny.model(kind), prune="magnitude", quantize=quantize), tmp_path / "in")
    on_cpu, model = twofour.load(tmp_path / "in").half(), twofour.load(tmp_path / "in")
    model.to("cuda", F16)
    assert all(parameter.is_cuda for parameter in model.parameters())
    with monkeypatch.context() as patch:  # no layer may fall back on a dense copy
        patch.delattr("twofour.torch._layers.sparse_weight.SparseWeight._dense")
        patch.delattr("twofour.torch._layers.table_weight.TableWeight._dense")
        assert_close(logits(model), logits(on_cpu), 16)

    twofour.save(model, tmp_path / "from the GPU")
    twofour.save(on_cpu, tmp_path / "from the CPU")
    assert tiny.contents(tmp_path / "from the GPU") == tiny.contents(tmp_path / "from the CPU")
    assert torch.equal(logits(model.cpu()), logits(on_cpu))


@pytest.mark.parametrize(
    "move",
    [lambda m: m.to("cuda", F16), lambda m: m.to("cuda").half(), lambda m: m.half().cuda()],
)
def test_conversions_in_any_order(move):
    model, on_cpu, x = move(small()), small().half(), random(3, 75)
    assert_same_matrix(model[0].matrix, on_cpu[0].matrix)
    assert_close(model(x.cuda()), on_cpu(x), 8)


@pytest.mark.parametrize("quantize", [None, "int8"])
@pytest.mark.parametrize("shape", [(128,), (2, 3, 128), (40, 128), (0, 128)])
def test_a_plain_layer_takes_the_short_way(shape, quantize, monkeypatch):
    torch.manual_seed(0)
    on_cpu = convert(nn.Sequential(nn.Linear(128, 24)), prune="magnitude", quantize=quantize).half()
    model, x = copy.deepcopy(on_cpu).cuda(), torch.randn(shape).half()
    with torch.no_grad():
        expected = on_cpu(x)
        transposed = x.cuda().t().contiguous().t() if x.ndim == 2 else x.cuda()
        by_either_way = model(transposed)
        monkeypatch.delattr(_runtime.kernels(), "product")
        result = model(x.cuda())
        assert torch.equal(copy.deepcopy(model)(x.cuda()), result)
    assert torch.equal(result, by_either_way)
    assert result.shape == expected.shape
    if x.numel():
        assert_close(result, expected, 8)


def test_a_float32_model_moves_whole_and_says_what_to_choose():
    model, x = small().cuda(), random(3, 75, dtype=F32)
    assert all(parameter.is_cuda for parameter in model.parameters())
    with pytest.raises(ValueError, match=CONVERSIONS):
        model(x.cuda())
    assert torch.equal(model.cpu()(x), small()(x))


def test_a_build_without_the_back_end(monkeypatch):
    monkeypatch.setitem(sys.modules, "twofour._cuda", None)
    _runtime.kernels.cache_clear()
    model, x = small().cuda(), random(3, 75, dtype=F32)
    assert not twofour.cuda.is_available()
    with pytest.raises(RuntimeError, match=r"without its CUDA back end.*TWOFOUR_CUDA=ON pip"):
        model(x.cuda())
    assert torch.equal(model.cpu()(x), small()(x))


def test_the_weights_are_held_once():
    s = matrix(64, 1024)
    gc.collect()
    before = torch.cuda.memory_allocated()
    layer = SparseLinear(s).cuda()
    twin = copy.deepcopy(layer)
    assert torch.cuda.memory_allocated() - before == s.nbytes
    layer.cpu()
    assert twin.weight.is_cuda
    twin.cpu()
    assert torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_states_and_copies(quantize, tmp_path):
    on_cpu, x = small(quantize=quantize).half(), random(3, 75).cuda()
    model = copy.deepcopy(on_cpu).cuda()
    state = model.state_dict()
    assert_same(state["0.weight_metadata"], on_cpu.state_dict()["0.weight_metadata"])
    other = small(quantize="int8").to("cuda", F16)
    other.load_state_dict(state)

    torch.save(model, pickled := io.BytesIO())
    twofour.save(model, tmp_path / "out")
    skeleton = nn.Sequential(nn.Linear(75, 24), nn.LayerNorm(24), nn.Linear(24, 10))
    for twin in (
        other,
        torch.load(io.BytesIO(pickled.getvalue()), weights_only=False),
        twofour.load(tmp_path / "out", model=skeleton.to("cuda", F16)),
    ):
        assert_same(twin(x), model(x).cpu())
    back = torch.load(io.BytesIO(pickled.getvalue()), "cpu", weights_only=False)
    assert torch.equal(back(x.cpu()), on_cpu(x.cpu()))


def test_rows_are_split_and_joined_on_the_device():
    weight = SparseLinear(matrix()).cuda().weight
    joined = torch.cat(weight.split(8))
    assert type(joined) is type(weight)
    assert_same_matrix(joined.matrices[0], matrix())
    assert_same_matrix(weight.matrices[0]._columns(8, 24), matrix()._columns(8, 24))


def test_the_gradient_of_an_int8_head(monkeypatch):
    monkeypatch.setattr(table_products, "_GPU_SLAB_WEIGHTS", 1000)
    head = convert(tiny.model("llama"), prune="magnitude", quantize="int8").lm_head.half()
    g = random(3, 97)
    assert_close(g.cuda() @ head.weight.cuda(), g @ head.weight, 4)
    assert_same(head.weight.cuda().to_dense(), head.weight.to_dense())


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_convolution_is_converted_on_the_device(memory_format):
    torch.manual_seed(0)
    dense = nn.Sequential(nn.Conv2d(8, 6, 3, padding=1)).half()
    model = convert(copy.deepcopy(dense).cuda(), prune="magnitude")
    x = random(2, 8, 5, 5).contiguous(memory_format=memory_format)
    assert_close(y := model(x.cuda()), convert(dense, prune="magnitude")(x))
    assert y.is_contiguous(memory_format=memory_format)


def test_autocast_runs_a_float32_model():
    torch.manual_seed(0)
    block = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
    on_cpu, x = convert(block, prune="magnitude"), random(2, 3, 16, dtype=F32)
    model = copy.deepcopy(on_cpu).cuda()
    with torch.autocast("cuda", F16):
        y = model(x.cuda())
        assert model.linear1(x.cuda()).dtype is F16
    assert_close(y, expected := on_cpu(x), 8)
    y[..., 0].sum().backward()
    expected[..., 0].sum().backward()
    assert_close(model.linear1.bias.grad, on_cpu.linear1.bias.grad, 16)


def test_eval_runs_the_sparse_weights(tmp_path, monkeypatch):
    tiny.saved_with_tokenizer(tiny.model("llama"), tmp_path / "in")
    twofour.checkpoint.prune(tmp_path / "in", tmp_path / "out")
    (tmp_path / "text").write_text(" ".join(tiny.WORDS[:12]))
    monkeypatch.delattr("twofour.torch._layers.sparse_weight.SparseWeight._dense")
    scores = [
        twofour.torch.evaluate(tmp_path / "out", text=tmp_path / "text", device=d)
        for d in ("cuda", "cpu")
    ]
    assert scores[0].perplexity == pytest.approx(scores[1].perplexity, rel=0.02)


def test_compile_keeps_one_graph():
    layer, x = SparseLinear(matrix(dtype=F32), random(24, dtype=F32)), random(3, 75)
    expected = copy.deepcopy(layer).half()(x.requires_grad_())
    given = x.detach().float().cuda().requires_grad_()
    with torch.autocast("cuda", F16):
        y = torch.compile(layer.cuda(), fullgraph=True, backend="aot_eager")(given)
    assert_close(y, expected)
    y.sum().backward()
    expected.sum().backward()
    assert_close(given.grad.half(), x.grad)
