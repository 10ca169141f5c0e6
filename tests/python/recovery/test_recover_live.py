"""`recover` on a model in memory, and under transformers' Trainer."""

import copy

import pytest
import torch
import transformers
from torch import nn

import tiny
import twofour
from twofour.checkpoint._manifest import Layout
from twofour.torch import (
    PruningWarning,
    RecoveryCallback,
    convert,
    hold_masks,
    prune,
    recover,
    release_masks,
)
from twofour.torch._recovery import descent, loop, plan, spectrum
from twofour.torch._recovery.inputs import rounded
from twofour.torch._recovery.losses import divergence
from twofour.torch._recovery.objective import Objective
from twofour.torch._recovery.rows import Rows
from twofour.torch._recovery.shadow import Form, Shadow
from twofour.torch._recovery.teacher import Teacher

pytestmark = pytest.mark.filterwarnings("ignore::twofour.torch.PruningWarning")
TOKENS = torch.randint(97, (48, 8, 16), generator=torch.Generator().manual_seed(0))
BATCHES = [{"input_ids": ids} for ids in TOKENS[8:]]
UNSEEN = TOKENS[:8].flatten(0, 1)


def distance(model, dense):
    with torch.no_grad():
        return divergence(model.eval()(UNSEEN).logits, dense(UNSEEN).logits, 1.0).item()


def test_it_beats_pruning_alone_and_trains_only_layers_norms_and_biases():
    dense = tiny.model("gpt2")
    pruned = prune(copy.deepcopy(dense), BATCHES[5:])
    model = recover(copy.deepcopy(dense), BATCHES, budget="10k")
    assert distance(model, dense) < 0.95 * distance(pruned, dense)
    for name, tensor in model.state_dict().items():
        is_table = any(word in name for word in ("wte", "wpe", "lm_head"))
        assert torch.equal(tensor, dense.state_dict()[name]) == is_table, name
        assert is_table or tensor.ndim == 1 or twofour.is_sparse(tensor.T), name


def test_held_masks_make_no_difference():
    dense = tiny.model("gpt2")
    free = release_masks(prune(copy.deepcopy(dense)))
    held, start = hold_masks(copy.deepcopy(free)), distance(free, dense)
    for model in (free, held):
        recover(model, BATCHES, budget="2k", teacher=dense)
    assert distance(held, dense) == distance(free, dense) < start


def test_a_wrong_mask_is_mended():
    dense = nn.Sequential(nn.Linear(8, 4, bias=False))
    right = torch.tensor([1.0, 0, -1, 0, 0, 1, 0, 1]).expand(4, 8)
    dense[0].weight.data = right.clone()
    model = copy.deepcopy(dense)
    model[0].weight.data = torch.tensor([1.0, 0.5, 0, 0, 0.5, 1, 0, 0]).repeat(4, 1)
    batches = list(torch.randn(64, 16, 8, generator=torch.Generator().manual_seed(0)))
    recover(model, batches, budget="60k", teacher=dense)
    torch.testing.assert_close(model[0].weight.data, right, atol=0.02, rtol=0)
    assert torch.equal(model[0].weight != 0, right != 0)


@pytest.mark.parametrize("shape", [(300, 200), (20, 200), (3, 200, 8)])
def test_a_step_loses_its_large_directions_and_keeps_the_rest(shape):
    random, rows = (
        torch.Generator().manual_seed(0),
        Rows(torch.empty(shape), Layout.of(shape, False)),
    )
    step = rows.of(torch.randn(shape, generator=random))
    step += 10 * step[:, :, :1] * step[:, :1]
    before = torch.linalg.svdvals(step)
    spectrum.level(step, rows)
    usual = before.square().mean(1, keepdim=True).sqrt()
    assert (before[:, :1] > 2 * usual).all()
    torch.testing.assert_close(torch.linalg.svdvals(step), before.minimum(usual), rtol=0.02, atol=0)


def test_steps_with_few_live_inputs_are_cut_too():
    random, shape = torch.Generator().manual_seed(0), (1000, 256, 64)
    is_live = torch.arange(64) < torch.randint(2, 16, (1000, 1, 1), generator=random)
    order = torch.rand(1000, 1, 64, generator=random).argsort(2)
    step = torch.randn(shape, generator=random) * is_live.gather(2, order)
    usual = torch.linalg.matrix_norm(step) / 8
    spectrum.level(step, Rows(step, Layout.of(shape, False)))
    torch.testing.assert_close(torch.linalg.matrix_norm(step, 2), usual, rtol=0.02, atol=0)


@pytest.mark.parametrize("slope", [0, -20])
def test_the_reach_is_where_curvature_doubles_the_loss(slope):
    assert plan.reach(0.5, lambda x: 0.5 + slope * x + 5000 * x * x) == pytest.approx(0.01)
    assert plan.reach(0.5, lambda x: 0.5 + slope * x) == plan._LONGEST_REACH


@pytest.mark.parametrize(
    ("slope", "batches", "rate"),
    [(0, 2, 0.01), (20, 2, 0.01), (375, 2, 0.004), (375, 8, 0.008), (375, 32, 0.01)],
)
def test_noisy_gradients_get_a_lower_rate_unless_steps_are_large(slope, batches, rate):
    trial = plan.Trial(reach=0.03, batches=2, loss=1.0, slope=slope)
    assert trial.rate(batches, 1) == pytest.approx(rate)


@pytest.mark.parametrize(
    ("tokens_per_weight", "rate"), [(1, 0.006), (0.0049, 0.006), (0.0025, 0.005)]
)
def test_a_short_and_noisy_run_has_its_rate_lowered_only_once(tokens_per_weight, rate):
    trial = plan.Trial(reach=0.03, batches=2, loss=1.0, slope=250)
    assert plan.Plan.of(1000, tokens_per_weight, trial) == (2, pytest.approx(rate))


def test_the_trial_of_a_step_leaves_no_trace():
    start = torch.tensor([1.0, 0, -1, 0]).repeat(8, 2)
    weight = nn.Parameter(start.clone())
    steps = descent.Descent({"": Shadow(weight, Form(torch.float32, Layout.of((8, 8), False)))})
    weight.grad = torch.ones(8, 8)
    with steps.trial() as (slope, show):
        assert slope == pytest.approx(32 / 8**0.5)
        show(0.1)  # all signs agree, so one singular value of 8 is cut to the root of 8
        torch.testing.assert_close(weight.data, start - (start != 0) * 0.1 / 8**0.5)
    assert torch.equal(weight, start) and weight.grad is None and not steps.state()["/mean"].any()


def test_noise_alone_does_not_move_the_masks_in_a_long_run():
    random, right = torch.Generator().manual_seed(0), torch.tensor([1.0, 0, -1, 0]).repeat(64, 16)
    weight = nn.Parameter(right.clone())
    steps = descent.Descent({"": Shadow(weight, Form(torch.float32, Layout.of((64, 64), False)))})
    for step in range(2000):
        weight.grad = weight.detach() - right + torch.randn(64, 64, generator=random)
        steps.step(step, plan._RATE * plan._LONGEST_REACH, 0.1, 0.1)
    assert torch.equal(weight != 0, right != 0)


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_a_loaded_checkpoint_recovers_and_stays_compressed(quantize, gpt2, tmp_path):
    twofour.checkpoint.prune(gpt2, tmp_path / "out", quantize=quantize)
    dense, model, curve = tiny.model("gpt2"), twofour.load(tmp_path / "out"), []
    before, options = (
        distance(model, dense),
        {"budget": "10k", "teacher": dense, "held_out": [UNSEEN]},
    )
    if quantize:
        with pytest.raises(ValueError, match='pass quantize="int4"'):
            recover(model, BATCHES, **options)
    recover(model, BATCHES, quantize=quantize, on_check=curve.append, **options)
    assert curve[0].loss == pytest.approx(before, rel=0.02)
    assert distance(model, dense) == pytest.approx(min(c.loss for c in curve), rel=0.02)
    assert distance(model, dense) < 0.9 * before
    assert model.transformer.h[0].mlp.c_fc.matrix.bits == (4 if quantize else 32)


def test_after_an_error_the_model_is_as_it_was_and_a_folder_resumes(tmp_path, monkeypatch):
    whole, model = recover(tiny.model("llama"), BATCHES[:16], budget="3k"), tiny.model("llama")
    step, steps = descent.Descent.step, []

    def failing(self, index, *rest):
        steps.append(index)
        if len(steps) == 7:
            raise MemoryError
        step(self, index, *rest)

    monkeypatch.setattr(descent.Descent, "step", failing)
    monkeypatch.setattr(loop, "SNAPSHOT_SECONDS", 0)
    with pytest.raises(MemoryError):
        recover(model, BATCHES[:16], budget="3k", folder=tmp_path)
    torch.testing.assert_close(model.state_dict(), tiny.model("llama").state_dict(), atol=0, rtol=0)
    recover(model, BATCHES[:16], budget="3k", folder=tmp_path)
    assert steps[5:9] == [5, 6, 6, 7]
    torch.testing.assert_close(model.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_batches_that_run_out_or_change():
    with pytest.warns(PruningWarning, match="the batches ran out at 1%"):
        recover(tiny.model("gpt2"), iter(BATCHES[:9]), budget="100k")
    loader = torch.utils.data.DataLoader(UNSEEN, 8, shuffle=True)
    with pytest.warns(PruningWarning, match="pass `held_out`"):
        recover(tiny.model("gpt2"), loader, budget="3k")
    with pytest.raises(ValueError, match="too few batches"):
        recover(tiny.model("gpt2"), BATCHES[:1], budget="3k")


def test_a_language_model_needs_no_batches(monkeypatch):
    monkeypatch.setattr("twofour.torch._recovery.live.default_tokens", lambda _: 4096)
    dense, curve = tiny.built("GPT2LMHeadModel", tiny.MODELS["gpt2"][1], n_positions=64), []
    recover(dense, budget="16k", on_check=curve.append)
    assert curve[-1].loss < curve[0].loss
    with pytest.raises(ValueError, match="only a causal language model"):
        recover(tiny.model("bert"), budget="16k")


@pytest.mark.parametrize("name", ["BertModel", "BertForMaskedLM", "BertForQuestionAnswering"])
def test_padding_counts_in_no_loss(name):
    dense, device = tiny.built(name), torch.device("cpu")
    models = convert(copy.deepcopy(dense), prune="magnitude"), dense
    objective, ids = Objective(dense, "mean"), TOKENS[0]

    def losses(batch):
        with torch.no_grad():
            (_, *ours), (_, *theirs) = (Teacher(m, device)(batch, True) for m in models)
        states = objective.of_states(ours[1], theirs[1], batch)
        return objective.of_outputs(ours[0], theirs[0], batch), states

    padded = {"input_ids": ids, "attention_mask": (torch.arange(16) < 10).expand(8, 16).long()}
    torch.testing.assert_close(losses(padded), losses({"input_ids": ids[:, :10]}))


def test_the_teacher_writes_once_for_each_batch_that_it_has_room_for(monkeypatch):
    monkeypatch.setattr("twofour.torch._data.decoder_inputs.MOST_WRITTEN", 4)
    monkeypatch.setattr("twofour.torch._recovery.teacher._KEPT_BYTES", 1)
    teacher, writes = Teacher(tiny.t5().eval(), torch.device("cpu")), []
    generate = teacher.model.generate
    teacher.model.generate = lambda *args, **kw: writes.append(1) or generate(*args, **kw)
    with torch.no_grad():
        logits = [teacher(batch, False)[1].logits for batch in 2 * BATCHES[:2]]
    assert len(writes) == 3
    assert all(map(torch.equal, logits[:2], logits[2:])) and not torch.equal(*logits[:2])


@pytest.mark.parametrize("temperature", [1.0, 2.0])
def test_the_divergence_and_its_gradient_are_pytorch_s(temperature, monkeypatch):
    monkeypatch.setattr("twofour.torch._recovery.losses._CACHED_LOGITS", 4 * 9)
    ours, theirs = 3 * torch.randn(2, 3, 5, 9, generator=torch.Generator().manual_seed(0))
    mask = torch.arange(15).view(3, 5) % 4
    given, wanted = ((x / temperature).log_softmax(2) for x in (ours.requires_grad_(), theirs))
    each = nn.functional.kl_div(given, wanted, reduction="none", log_target=True).sum(2)
    never = (nn.functional.pad(x, (0, 2), value=-torch.inf) for x in (ours, theirs))
    losses = divergence(*never, temperature, mask), temperature**2 * each[mask != 0].mean()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, ours) for loss in losses))


@pytest.mark.parametrize("depth", [8, 64, 256])
def test_inputs_are_rounded_as_the_kernels_do(depth):
    random = torch.Generator().manual_seed(depth)
    x = torch.randn(40, depth, generator=random)
    x[1:] *= 1 + 300 * (torch.rand(39, depth, generator=random) < torch.arange(39)[:, None] / 300)
    x[0] = 0
    identity = twofour.quantize(twofour.compress(127 * torch.eye(depth)))
    kernels = twofour.linear(x, identity, quantize_inputs=True) / 127
    torch.testing.assert_close(rounded(x), kernels, atol=1e-5, rtol=1e-5)
    assert (kernels - x).abs().max() > 1e-3


def test_the_end_of_a_run_trains_through_rounded_inputs(monkeypatch):
    rounds_in_training = []

    def noting(x):
        rounds_in_training.append(torch.is_grad_enabled())
        return rounded(x)

    monkeypatch.setattr("twofour.torch._recovery.inputs.rounded", noting)
    batches = list(torch.randn(16, 10, 32, generator=torch.Generator().manual_seed(0)))
    model = nn.Sequential(nn.Linear(32, 32))
    recover(model, batches, budget=1000, quantize="int8", quantize_inputs=True)
    assert not rounds_in_training[0]  # the check at the start
    assert sum(rounds_in_training) == 10  # of the 100 batches


def trained(model, folder, callback, resume=None, **arguments):
    settings = transformers.TrainingArguments(
        folder,
        **{"max_steps": 24, "learning_rate": 8e-3, "save_steps": 12, "report_to": []} | arguments,
        disable_tqdm=True,
        use_cpu=True,
    )
    data = [{"input_ids": ids, "labels": ids} for ids in TOKENS[8:].flatten(0, 1)]
    trainer = transformers.Trainer(model, settings, train_dataset=data, callbacks=[callback])
    return trainer.train(resume).training_loss


@pytest.fixture
def pruned(tmp_path):
    tiny.model("llama").save_pretrained(tmp_path / "dense")
    twofour.checkpoint.prune(tmp_path / "dense", tmp_path / "pruned")
    return lambda: twofour.load(tmp_path / "pruned", trainable=True)


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_the_callback_moves_masks_and_resumes(quantize, pruned, tmp_path):
    dense, model, resumed = tiny.model("llama"), pruned(), pruned()
    trained(model, tmp_path / "run", RecoveryCallback(dense, quantize=quantize))
    assert distance(model, dense) < 0.9 * distance(pruned(), dense)
    before, after = (m.model.layers[0].mlp.up_proj.weight for m in (pruned(), model))
    assert twofour.is_sparse(after.detach()) and (after[before == 0] != 0).any()

    callback = RecoveryCallback(dense, quantize=quantize)
    trained(resumed, tmp_path / "run", callback, tmp_path / "run" / "checkpoint-12")
    torch.testing.assert_close(resumed.state_dict(), model.state_dict())
    expected = tiny.logits(model)
    convert(model, quantize=quantize, quantize_embeddings=False)
    torch.testing.assert_close(tiny.logits(model), expected, atol=1e-4, rtol=1e-4)


def test_the_callback_s_loss_is_a_mean_however_batches_are_split(pruned, tmp_path):
    losses = [
        trained(
            pruned(),
            tmp_path / "run",
            RecoveryCallback(tiny.model("llama"), task_weight=1.0),
            max_steps=1,
            per_device_train_batch_size=32 // parts,
            gradient_accumulation_steps=parts,
        )
        for parts in (1, 2)
    ]
    assert losses[0] > 4 and losses[1] == pytest.approx(losses[0], rel=0.01)
    with pytest.raises(ValueError, match="no trainable 2:4 layer"):
        trained(tiny.model("llama"), tmp_path / "run", RecoveryCallback(tiny.model("llama")))


def test_a_trainable_checkpoint_keeps_its_masks_in_any_loop(pruned, tmp_path):
    model = pruned()
    torch.testing.assert_close(tiny.logits(model), tiny.logits(twofour.load(tmp_path / "pruned")))
    weight = model.model.layers[0].mlp.up_proj.weight
    before, optimizer = weight.detach().clone(), torch.optim.SGD(model.parameters(), 0.1)
    model(UNSEEN, labels=UNSEEN).loss.backward()
    optimizer.step()
    assert torch.equal(weight != before, before != 0)


@pytest.mark.parametrize(
    ("run", "refusal"),
    [
        (prune, "reconstruct needs about"),
        (lambda model, **given: recover(model, budget="1k", **given), "recovery needs at least"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_before_text_is_written(run, refusal, monkeypatch):
    monkeypatch.setattr("twofour._core.memory_limit", lambda: 10**9)
    with pytest.raises(ValueError, match=refusal):
        run(tiny.model("gpt2"), progress=lambda stage, _: pytest.fail(f"it began {stage}"))
