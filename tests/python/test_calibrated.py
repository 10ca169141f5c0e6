"""Calibrated pruning of a model in memory."""

import copy

import pytest
import torch
import transformers
from torch import nn

import tiny
import twofour
from twofour.torch import PruningWarning, convert, prune
from twofour.torch._layers.sparse_weight import SparseWeight
from twofour.torch._models.choice import choose_parameters
from twofour.torch._pruning import one_shot
from twofour.torch._running.blocks import first_tensor

pytestmark = pytest.mark.filterwarnings("ignore::twofour.torch.PruningWarning")


def batches_for(kind, count=4, seed=0):
    random = torch.Generator().manual_seed(seed)
    if kind in tiny.IMAGE_MODELS:
        return [{"pixel_values": torch.randn(8, 3, 32, 32, generator=random)} for _ in range(count)]
    return [{"input_ids": torch.randint(97, (8, 24), generator=random)} for _ in range(count)]


def output(model, batch):
    with torch.no_grad():
        return first_tensor(model(**batch))


def sparse_count(model):
    return sum(isinstance(p, SparseWeight) for p in convert(copy.deepcopy(model)).parameters())


def distance(model, dense, batch):
    return (output(model, batch) - output(dense, batch)).norm()


@pytest.mark.parametrize(
    "kind", ["gpt2", "llama", "bert", "mixtral", "gpt-oss", *tiny.IMAGE_MODELS]
)
def test_reconstruct_is_closest_to_dense_on_new_data(kind):
    dense, [unseen] = tiny.model(kind), batches_for(kind, 1, seed=1)
    models = [
        prune(tiny.model(kind), batches_for(kind), method=m) for m in ("reconstruct", "wanda")
    ]
    assert distance(models[0], dense, unseen) < distance(models[1], dense, unseen)
    assert list(map(sparse_count, models)) == [len(choose_parameters(dense, (), ()))] * 2


def test_training_improves_on_the_one_shot_start():
    dense, batches = tiny.model("llama"), batches_for("llama", 16)
    [unseen] = batches_for("llama", 1, seed=1)
    options = ({}, {"epochs": 0}, {"method": "sparsegpt"})
    errors = [distance(prune(tiny.model("llama"), batches, **o), dense, unseen) for o in options]
    assert errors[0] < min(errors[1:])


def t5():
    torch.manual_seed(0)
    config = transformers.T5Config(vocab_size=97, d_model=16, d_kv=4, d_ff=24, num_layers=3)
    return transformers.T5Model(config).eval()


def gemma():
    """Its blocks take different masks and rotations."""
    torch.manual_seed(0)
    types = ["sliding_attention", "full_attention"]
    settings = {**tiny.MODELS["llama"][1], "head_dim": 8, "sliding_window": 4, "layer_types": types}
    return transformers.Gemma3TextModel(transformers.Gemma3TextConfig(**settings)).eval()


@pytest.mark.parametrize("build", [lambda: tiny.model("llama"), gemma, t5])
def test_each_block_sees_what_the_model_would_give_it(build):
    """The reference runs the whole model for each block, with hooks on its layers."""
    batches, expected = batches_for("text", 2), build()
    if expected.config.is_encoder_decoder:
        batches = [batch | {"decoder_input_ids": batch["input_ids"][:, :9]} for batch in batches]
    blocks = [m for m in expected.modules() if type(m).__name__.endswith(("DecoderLayer", "Block"))]
    for block in blocks:
        inputs = {layer: [] for layer in block.modules() if isinstance(layer, nn.Linear)}
        hooks = [
            layer.register_forward_pre_hook(lambda _, args, seen=seen: seen.append(args[0]))
            for layer, seen in inputs.items()
        ]
        for batch in batches:
            output(expected, batch)
        for hook, (layer, seen) in zip(hooks, inputs.items(), strict=True):
            hook.remove()
            x = torch.cat(seen).flatten(0, 1)
            layer.weight.data = one_shot.sparsegpt(layer.weight.data, x.T @ x).contiguous()
    pruned = prune(build(), batches, method="sparsegpt")
    torch.testing.assert_close(pruned.state_dict(), expected.state_dict(), atol=1e-3, rtol=1e-3)


def test_a_convolution_sees_its_patches():
    torch.manual_seed(0)
    layer, x = nn.Conv2d(8, 5, (3, 2), 2, 1), torch.randn(6, 8, 9, 9) * torch.arange(1, 10)
    patches = nn.functional.unfold(x, (3, 2), 1, 1, 2).unflatten(1, (8, 6)).permute(0, 3, 2, 1)
    rows, matrix = patches.reshape(-1, 48), layer.weight.data.permute(0, 2, 3, 1).flatten(1)
    expected = one_shot.sparsegpt(matrix, rows.T @ rows)
    pruned = prune(layer, [x], method="sparsegpt").weight.data.permute(0, 2, 3, 1).flatten(1)
    torch.testing.assert_close(pruned, expected, atol=1e-4, rtol=1e-4)


def test_a_filter_still_finds_what_the_calibration_never_showed():
    """The images have 8 patterns, and the filters look for 16 others. A linear layer has no prior,
    and shows what a fit to the same pixels alone does."""
    torch.manual_seed(0)
    convolution, linear = nn.Conv2d(64, 16, 1, bias=False), nn.Linear(64, 16, bias=False)
    filters = linear.weight.data.clone()
    convolution.weight.data = filters[..., None, None].clone()
    pixels = torch.randn(8, 4, 4, 8) @ torch.randn(8, 64)
    with_prior = prune(convolution, [pixels.movedim(3, 1)]).weight.data.flatten(1)
    without = prune(linear, [pixels]).weight.data

    def missed(pruned):
        return (filters @ (pruned - filters).T).norm()

    assert twofour.is_sparse(with_prior)
    assert missed(with_prior) < 0.6 * missed(without)


@pytest.mark.parametrize("kind", ["gpt2", "llama", "vit", "resnet"])
def test_a_permuted_dense_model_computes_the_same_function(kind, monkeypatch):
    monkeypatch.setitem(tiny.MODELS["llama"][1], "intermediate_size", 48)
    monkeypatch.setattr(one_shot, "wanda", lambda weight, _: weight)
    dense, [unseen] = tiny.model(kind), batches_for(kind, 1, seed=1)
    permuted = prune(tiny.model(kind), batches_for(kind, 1), method="wanda", permute=True)
    pairs = zip(dense.parameters(), permuted.parameters(), strict=True)
    assert sum(a.ndim > 1 and not torch.equal(a, b) for a, b in pairs) >= 4
    expected = output(dense, unseen)
    assert (output(permuted, unseen) - expected).norm() < 1e-5 * expected.norm()


def test_permuting_loses_less():
    torch.manual_seed(0)
    dense = nn.Sequential(nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 6)))
    dense[0][0].weight.data[:, 2:] = 0
    dense[0][2].weight.data[:, 16:] *= 0.01  # the strong channels crowd into the same groups
    x = torch.randn(200, 4)
    plain, permuted = (
        (prune(copy.deepcopy(dense), [x], method="sparsegpt", permute=p)(x) - dense(x)).norm()
        for p in (False, True)
    )
    assert permuted < 0.3 * plain


class Unknown(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.last, self.first, self.twice = nn.Linear(16, 8), nn.Linear(10, 16), nn.Linear(16, 16)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)
        self.unused = nn.Linear(8, 8)

    def forward(self, x):
        x = self.twice(self.twice(self.first(x).relu_()).tanh())
        return self.last(self.attention(x, x, x)[0])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_unknown_architecture_goes_layer_by_layer(dtype):
    model = Unknown().to(dtype)
    data = torch.utils.data.TensorDataset(torch.randn(32, 5, 10), torch.zeros(32))
    with pytest.warns(PruningWarning) as warned:
        prune(model, iter(torch.utils.data.DataLoader(data, 8)))
    messages = [str(warning.message) for warning in warned]
    assert "layer by layer" in messages[0]
    assert "1 layers got no input from the calibration data and stayed dense" in messages[1]
    assert "unused.weight" in messages[1]
    assert sparse_count(model) == 5
    assert torch.equal(model.unused.weight, Unknown().to(dtype).unused.weight)
    assert model.training
    assert all(p.dtype is dtype and p.requires_grad and p.grad is None for p in model.parameters())


def test_an_expert_without_tokens_is_pruned_by_magnitude():
    dense, one_token = tiny.model("mixtral"), [{"input_ids": torch.tensor([[5]])}]
    with pytest.warns(PruningWarning) as warned:
        model = prune(tiny.model("mixtral"), one_token)
    assert [str(w.message).split()[1] for w in warned] == ["matrices", "little"]
    before, after = (m.model.layers[0].mlp.experts.down_proj.detach() for m in (dense, model))
    assert sum(map(torch.equal, twofour.prune(before), after)) == 1
    assert tiny.logits(model).isfinite().all()


def test_one_seed_gives_one_result():
    runs = [prune(tiny.model("gpt2"), batches_for("gpt2"), seed=seed) for seed in (1, 1, 2)]
    assert [torch.equal(tiny.logits(run), tiny.logits(runs[0])) for run in runs[1:]] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([], {}, "no batches"),
        (None, {}, "pass batches"),
        ([torch.full((2, 5, 10), torch.nan)], {}, "inputs of first.weight are NaN"),
        ([torch.full((2, 5, 10), 1e30)], {"method": "wanda"}, "too large to square"),
        ([torch.ones(2, 5, 10)], {"method": "best"}, "unknown method"),
        ([torch.ones(2, 5, 10)], {"device": "nowhere"}, "device 'nowhere' cannot be used"),
    ],
)
def test_bad_input_leaves_the_model_alone(batches, options, message):
    model = Unknown()
    with pytest.raises(ValueError, match=message):
        prune(model, batches, **options)
    torch.testing.assert_close(model.state_dict(), Unknown().state_dict(), rtol=0, atol=0)


def test_a_late_failure_leaves_the_model_alone():
    model = Unknown()
    model.last.weight.data[0, 0] = torch.inf
    with pytest.raises(ValueError, match=r"last\.weight has NaN or infinite"):
        prune(model, [torch.randn(4, 5, 10)])
    assert torch.equal(model.first.weight, Unknown().first.weight)
