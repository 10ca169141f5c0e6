"""`twofour prune --recover`, from files to files."""

import itertools
import json
import signal

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch.nn import functional

import tiny
import twofour
from twofour.torch import PruningWarning, recover_checkpoint
from twofour.torch._data.batches import Inputs
from twofour.torch._data.corpus import open_corpus
from twofour.torch._data.data import Data
from twofour.torch._recovery import descent, loop, memory, plan, team, writing
from twofour.torch._recovery.budget import Budget

pytestmark = pytest.mark.filterwarnings("ignore::twofour.torch.PruningWarning")


def weights_in(folder):
    return (folder / "twofour.safetensors").read_bytes()


def divergence_on_checks(folder, output, corpus, **loading):
    """Worked out apart from recovery, on the kernels."""
    dense = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    checks = open_corpus(Inputs(dense, folder), Data(corpus), 16, 32, 0, 1).checks
    stored = twofour.load(output, dtype=torch.float32, **loading)
    with torch.no_grad():
        ours, theirs = (
            torch.cat([model(**batch).logits.flatten(0, 1) for batch in checks]).log_softmax(1)
            for model in (stored, dense)
        )
    return functional.kl_div(ours, theirs, reduction="batchmean", log_target=True).item()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {}),
        ("llama", {"dtype": "bfloat16", "permute": True}),
        ("mixtral", {}),
        ("gpt2", {"quantize": "int4", "group_size": 32}),
        ("llama-tied", {"quantize": "int8", "quantize_inputs": True}),
    ],
)
def test_what_is_stored_is_what_did_best(kind, options, small, tmp_path):
    dense = tiny.model(kind).to(torch.bfloat16 if "dtype" in options else torch.float32)
    folder = tiny.saved_with_tokenizer(dense, tmp_path / "in")
    budget = 32_000 if "group_size" in options else 8_000  # a 4-bit code takes many steps to change
    outcome = recover_checkpoint(folder, tmp_path / "out", **small | {"budget": budget}, **options)
    assert outcome.report.layers == tiny.MODELS[kind][2]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus.txt", "in", "out"]
    best = min(check.loss for check in outcome.curve)
    assert best < 0.99 * outcome.curve[0].loss
    assert budget <= outcome.curve[-1].count < budget + 1024
    rounds = {"quantize_inputs": "quantize_inputs" in options}
    stored = divergence_on_checks(folder, tmp_path / "out", small["calibration"], **rounds)
    assert stored == pytest.approx(best, rel=5e-3 if rounds["quantize_inputs"] else 1e-4)


def test_products_in_bfloat16(gpt2, small, tmp_path, monkeypatch):
    monkeypatch.setattr("twofour.torch._running.arithmetic._has_bfloat16", lambda _: True)
    options = {"quantize": "int8", "quantize_inputs": True, "method": "wanda"}
    first, *_, last = recover_checkpoint(gpt2, tmp_path / "out", **small, **options).curve
    stored = divergence_on_checks(gpt2, tmp_path / "out", small["calibration"])
    assert stored == pytest.approx(last.loss, rel=0.02) and stored < 0.95 * first.loss


ENCODERS = {
    "masked": lambda: tiny.built("BertForMaskedLM"),
    "embedder": lambda: tiny.built("BertModel"),
    "classifier": lambda: tiny.built("BertForSequenceClassification", num_labels=3),
    "many labels": lambda: tiny.built(
        "BertForSequenceClassification", num_labels=3, problem_type="multi_label_classification"
    ),
    "ranker": lambda: tiny.built("BertForSequenceClassification", num_labels=1),
    "tagger": lambda: tiny.built("BertForTokenClassification", id2label={0: "O", 1: "NAME"}),
    "answerer": lambda: tiny.built("BertForQuestionAnswering"),
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_each_kind_of_text_model_gets_closer(kind, small, tmp_path):
    folder = tiny.saved_with_tokenizer(ENCODERS[kind](), tmp_path / "in", True, mask_token="<unk>")
    curve = recover_checkpoint(folder, tmp_path / "out", **small).curve
    assert curve[-1].loss < 0.98 * curve[0].loss


def test_an_encoder_decoder_learns_on_what_the_dense_one_writes(small, tmp_path, monkeypatch):
    monkeypatch.setattr("twofour.torch._data.decoder_inputs.MOST_WRITTEN", 4)
    monkeypatch.setattr("twofour.torch._scoring.evaluate.MOST_WRITTEN", 4)
    folder = tiny.saved_with_tokenizer(tiny.t5(), tmp_path / "in")
    curve = recover_checkpoint(folder, tmp_path / "out", **small).curve
    assert curve[-1].loss < 0.98 * curve[0].loss


@pytest.mark.parametrize("kind", ["resnet", "dinov2"])
def test_images_and_a_broken_one_among_them(kind, tmp_path):
    folder, images = tmp_path / "in", tmp_path / "images"
    tiny.model(kind).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    images.mkdir()
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(60, 4, 4, 3))):
        Image.fromarray(pixels.astype(np.uint8)).resize((40, 40)).save(images / f"{i:02}.png")
    (images / "07.png").write_bytes(b"not an image")
    # After `reconstruct`, so few images would gain or lose by chance.
    options = {"calibration": images, "samples": 4, "method": "wanda", "budget": 256}
    with pytest.warns(PruningWarning, match=r"07\.png is not a readable image"):
        curve = recover_checkpoint(folder, tmp_path / "out", **options).curve
    assert curve[-1].count == 256
    assert curve[-1].loss < 0.8 * curve[0].loss


@pytest.mark.parametrize("rate", [100.0, 1e38])
def test_training_that_goes_astray_costs_nothing(rate, gpt2, small, tmp_path, monkeypatch):
    monkeypatch.setattr(plan.Trial, "rate", lambda *_: 0.0)
    recover_checkpoint(gpt2, tmp_path / "still", **small | {"budget": 1})
    monkeypatch.setattr(plan.Trial, "rate", lambda *_: rate)
    recover_checkpoint(gpt2, tmp_path / "astray", **small)
    assert weights_in(tmp_path / "astray") == weights_in(tmp_path / "still")


def at_step(monkeypatch, number, action):
    step = descent.Descent.step

    def patched(self, index, *rest):
        if index == number:
            action()
        step(self, index, *rest)

    monkeypatch.setattr(descent.Descent, "step", patched)


def fail():
    raise SystemExit


@pytest.mark.parametrize("case", ["own text", "int4", "masked"])
def test_a_stopped_run_resumes_to_the_same_bytes(case, gpt2, small, tmp_path, monkeypatch):
    options = small | {"budget": "12k"} | ({"quantize": "int4"} if case == "int4" else {})
    if case == "own text":
        del options["calibration"]
    if case == "masked":
        model = ENCODERS["masked"]()
        gpt2 = tiny.saved_with_tokenizer(model, tmp_path / "bert", True, mask_token="<unk>")
    whole = recover_checkpoint(gpt2, tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop, "SNAPSHOT_SECONDS", 0)
        at_step(patch, 6, fail)
        recover_checkpoint(gpt2, tmp_path / "out", **options)
    with pytest.raises(FileExistsError, match="holds an unfinished recovery"):
        recover_checkpoint(gpt2, tmp_path / "out", **options | {"budget": "13k"})
    at_step(monkeypatch, 5, fail)  # it must not begin again
    monkeypatch.setattr(writing, "write_text", None)
    resumed = recover_checkpoint(gpt2, tmp_path / "out", **options)
    assert weights_in(tmp_path / "out") == weights_in(tmp_path / "whole")
    assert [one.loss for one in resumed.curve] == [one.loss for one in whole.curve]


def test_ctrl_c_finishes_with_the_best_so_far(gpt2, small, tmp_path, monkeypatch):
    handler = signal.getsignal(signal.SIGINT)
    at_step(monkeypatch, 8, lambda: signal.raise_signal(signal.SIGINT))
    first, last = recover_checkpoint(gpt2, tmp_path / "out", **small | {"budget": "200k"}).curve
    assert last.count <= 9 * 1024 and last.loss < first.loss
    stored = divergence_on_checks(gpt2, tmp_path / "out", small["calibration"])
    assert stored == pytest.approx(last.loss, rel=0.02)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_time_is_spent_by_the_clock(gpt2, small, tmp_path, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(loop, "time", type("Clock", (), {"monotonic": lambda: next(ticks)}))
    curve = recover_checkpoint(gpt2, tmp_path / "out", **small | {"budget": "0.5min"}).curve
    assert curve[-2].seconds < 30 <= curve[-1].seconds


def test_activation_checkpointing_changes_no_result(gpt2, small, tmp_path, monkeypatch):
    options, said = small | {"budget": "20k"}, []  # more than two passes
    recover_checkpoint(gpt2, tmp_path / "plain", **options)
    monkeypatch.setenv("FSDP_ACTIVATION_CHECKPOINTING", "true")
    recover_checkpoint(gpt2, tmp_path / "out", announce=said.append, **options)
    assert "activation checkpointing" in said[0]
    assert weights_in(tmp_path / "out") == weights_in(tmp_path / "plain")


def test_a_run_that_cannot_fit_is_refused_before_it_starts(gpt2, small, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "LIBRARY_BYTES", 0)
    monkeypatch.setattr(memory, "_KERNEL_BYTES", 0)
    monkeypatch.setattr(team.Team, "memory", 2_000_000)
    with pytest.raises(ValueError, match=r"needs at least \d+\.\d MB .* can use 1\.8 MB on cpu"):
        recover_checkpoint(gpt2, tmp_path / "out", **small)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus.txt", "gpt2"]


def test_pruning_that_cannot_fit_is_refused_before_text_is_written(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr("twofour._core.memory_limit", lambda: 2 * 10**9)
    monkeypatch.setattr(writing.Writer, "fill", lambda *_: pytest.fail("text was written"))
    with pytest.raises(ValueError, match=r"reconstruct needs about \d\.\d GB .* cpu has 2\.0 GB"):
        recover_checkpoint(gpt2, tmp_path / "out", budget="1k", samples=100_000, context=64)
    assert not list(tmp_path.glob("*out*"))


def test_the_command(gpt2, corpus, text, tmp_path, command):
    common = ("prune", gpt2, "--samples", 16, "--context", 32, "--epochs", 0, "--recover", "3k")
    plot = tmp_path / "curve.svg"
    code, out, err = command(*common, "-o", tmp_path / "a", "--calibration", corpus, "--plot", plot)
    assert code == 0 and "On the end of the calibration data, held out from training:" in out
    assert "held-out loss" in err and "tokens trained on" in plot.read_text()
    assert "then recovered on" in (tmp_path / "a" / "README.md").read_text()

    code, out, _ = command(*common, "-o", tmp_path / "b", "--score-on", text, "--json")
    result = json.loads(out)
    assert result["scored_on"] == "other data, `text.txt`"
    assert [check["count"] for check in result["curve"]] == sorted(
        {check["count"] for check in result["curve"]}
    )


def test_a_language_model_writes_for_an_encoder(gpt2, tmp_path):
    folder = tiny.saved_with_tokenizer(ENCODERS["embedder"](), tmp_path / "in", True)
    options = {"samples": 16, "context": 32, "epochs": 0, "budget": "8k"}
    with pytest.raises(ValueError, match="not a causal language model"):
        recover_checkpoint(folder, tmp_path / "out", writer=folder, **options)
    outcome = recover_checkpoint(folder, tmp_path / "out", writer=gpt2, **options)
    assert outcome.scored_on == "text that people wrote, Python's manual"
    assert outcome.curve[-1].loss < outcome.curve[0].loss


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--recover", "5m"), "write 5min or 5M"),
        (("--recover", "soon"), "give a time"),
        (("--recover", "0h"), "give a time"),
        (("--plot", "a.png"), "--plot is for --recover"),
        (("--recover", "1h", "--plot", "a.txt"), "must end in .png"),
        (("--recover", "1h", "--plot", "nowhere/a.png"), "does not exist"),
        (("--recover", "1h", "--method", "magnitude"), "starts from a calibrated method"),
        (("--recover", "1h", "--quantize-inputs"), "need quantized weights"),
    ],
)
def test_bad_options(arguments, message, gpt2, tmp_path, command):
    code, _, _ = command("prune", gpt2, "-o", tmp_path / "out", *arguments)
    assert message in code


def test_budgets():
    given = ("2h", "1.5 min", "90s", "1d", "5M", "500k", "2B", 4096)
    assert list(map(Budget.of, given)) == [
        *((seconds, True) for seconds in (7200, 90, 90, 86400)),
        *((count, False) for count in (5e6, 5e5, 2e9, 4096)),
    ]
