"""Calibrated pruning and scoring, from files to files."""

import gc
import json
import math
import weakref

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import tiny
import twofour
from twofour.checkpoint._source import open_source
from twofour.torch import evaluate, prune, prune_checkpoint
from twofour.torch._data.batches import Inputs
from twofour.torch._data.data import Data
from twofour.torch._pruning import journal
from twofour.torch._running import deferred
from twofour.torch._running.self_written import write_text
from twofour.torch._running.weights import Weights, evaluating, streamed_blocks

pytestmark = pytest.mark.filterwarnings("ignore::twofour.torch.PruningWarning")
SMALL = {"samples": 16, "context": 32, "epochs": 1}


@pytest.fixture
def classifier(tmp_path):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        **tiny.MODELS["bert"][1], id2label={0: "bad", 1: "good"}, initializer_range=0.5
    )
    model = transformers.BertForSequenceClassification(config).eval()
    return model, tiny.saved_with_tokenizer(model, tmp_path / "bert", marks=True)


@pytest.mark.parametrize("kind", ["gpt2", "llama-tied", "bert", "mixtral", "gpt-oss"])
def test_a_checkpoint_is_pruned_as_the_model_in_memory_is(kind, text, tmp_path):
    model = tiny.model(kind)
    folder = tiny.saved_with_tokenizer(model, tmp_path / "in", marks=kind == "bert")
    before, options = tiny.contents(folder), {"method": "sparsegpt", "permute": True}
    outcome = prune_checkpoint(folder, tmp_path / "out", calibration=text, **options, **SMALL)
    assert outcome.report.layers == tiny.MODELS[kind][2]
    assert tiny.contents(folder) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out", "text.txt"]

    batches, held_out = Inputs(model, folder).calibration(Data(text), 16, 32, 0)
    seen, unseen = ({*map(tuple, b[0]["input_ids"].tolist())} for b in (batches, held_out))
    assert (len(seen), len(unseen), seen & unseen) == (16, 2, set())
    expected = tiny.logits(prune(model, batches, **options))
    loaded = tiny.logits(twofour.load(tmp_path / "out"))
    torch.testing.assert_close(loaded, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", tiny.IMAGE_MODELS)
def test_image_models(kind, tmp_path):
    folder, images = tmp_path / "in", tmp_path / "images"
    tiny.model(kind).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    (images / "inner").mkdir(parents=True)
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(9, 40, 50, 3))):
        image = Image.fromarray(pixels.astype(np.uint8)).convert(["RGB", "L", "RGBA"][i % 3])
        image.save(images / "inner" / f"{i}.PNG")

    with pytest.raises(ValueError, match="--calibration with a folder of images"):
        prune_checkpoint(folder, tmp_path / "out")
    outcome = prune_checkpoint(folder, tmp_path / "out", calibration=images, epochs=1, permute=True)
    assert outcome.report.layers == tiny.IMAGE_MODELS[kind][2]
    same = evaluate(folder, images=images, reference=folder)
    assert (same.agreement or same.similarity) == pytest.approx(1)
    (images / "broken.jpg").write_bytes(b"not an image")
    with pytest.raises(ValueError, match=r"broken\.jpg is not a readable image"):
        evaluate(tmp_path / "out", images=images, reference=folder)


def test_the_default_writes_its_own_text_and_says_what_it_cost(gpt2, tmp_path, command):
    small = ("--samples", 4, "--context", 24, "--dtype", "bf16")
    code, out, err = command("prune", gpt2, "-o", tmp_path / "a", *small)
    assert code == 0
    assert err.startswith("reconstruct will take about")
    assert "held out from calibration" in out
    [(_, dense, pruned)] = [line.split() for line in out.splitlines() if "perplexity" in line]
    result = json.loads(command("prune", gpt2, "-o", tmp_path / "b", *small, "--json")[1])
    assert float(dense) == pytest.approx(result["score"]["reference_perplexity"], abs=0.01)
    assert float(pruned) == pytest.approx(result["score"]["perplexity"], abs=0.01)
    assert {tensor["dtype"] for tensor in result["tensors"]} == {"bfloat16"}
    assert tiny.contents(tmp_path / "a") == tiny.contents(tmp_path / "b")


def test_a_large_loss_gets_a_warning(tmp_path, command):
    model = tiny.model("llama")
    model.lm_head.weight.data *= 8  # sure of its next word, so that any damage shows
    folder = tiny.saved_with_tokenizer(model, tmp_path / "in")
    small = ("--samples", 8, "--context", 24, "--method", "wanda")
    assert (
        "quality is large: perplexity" in command("prune", folder, "-o", tmp_path / "a", *small)[2]
    )
    (tmp_path / "text").write_text("w1 w2 w3")
    assert evaluate(folder, text=tmp_path / "text", reference=folder).large_loss is None


def test_a_long_run_names_the_faster_methods(gpt2, text, tmp_path, monkeypatch):
    hours = {"reconstruct": 9, "sparsegpt": 2, "wanda": 0.5}
    seconds = "twofour.torch._pruning.pruner.Pruner.seconds"
    monkeypatch.setattr(seconds, lambda _, method, *rest: hours[method] * 3600)
    said = []
    prune_checkpoint(gpt2, tmp_path / "out", calibration=text, announce=said.append, **SMALL)
    assert "about 9.0 h" in said[0]
    assert "--method sparsegpt about 2.0 h, --method wanda about 30 min" in said[0]


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_self_written_text_follows_the_models_own_distribution(kind, monkeypatch):
    monkeypatch.setattr("twofour.torch._running.arithmetic._has_bfloat16", lambda _: False)
    model = tiny.model(kind)
    tokens = write_text(model, torch.device("cpu"), 5, 12, 7, None)
    with evaluating(model):
        totals = model(tokens).logits[:, :-1].softmax(-1).cumsum(-1)
    draws = torch.rand(5, 12, generator=torch.Generator().manual_seed(7))
    assert torch.equal(tokens[:, 1:], (totals < draws[:, 1:, None]).sum(-1))
    assert (tokens[:, 0] == model.config.bos_token_id).all()


def test_a_killed_run_resumes_to_the_same_bytes(gpt2, tmp_path):
    options = SMALL | {"permute": True}
    script = f"""
import os, sys, twofour.torch
def progress(what, share):
    if what.endswith("h.1"):
        os.kill(os.getpid(), 9)
twofour.torch.prune_checkpoint(*sys.argv[1:], progress=progress, **{options})
"""
    assert tiny.python("-c", script, gpt2, tmp_path / "resumed").returncode == -9
    assert not (tmp_path / "resumed").exists()
    said, steps = [], set()
    prune_checkpoint(
        gpt2,
        tmp_path / "resumed",
        announce=said.append,
        progress=lambda what, _: steps.add(what),
        **options,
    )
    assert said[1] == "resuming, with 4 of 8 layers done"
    assert steps.isdisjoint({"writing calibration text", "pruning transformer.h.0"})
    prune_checkpoint(gpt2, tmp_path / "whole", **options)
    assert tiny.contents(tmp_path / "resumed") == tiny.contents(tmp_path / "whole")
    assert not list(tmp_path.glob(".*"))


def test_other_settings_do_not_resume(gpt2, text, tmp_path):
    def interrupt(what, _):
        if what.endswith("h.1"):
            raise KeyboardInterrupt

    (output := tmp_path / "out").mkdir()
    with pytest.raises(KeyboardInterrupt):
        prune_checkpoint(gpt2, output, calibration=text, progress=interrupt, **SMALL)
    assert list(output.glob(".*/*.safetensors"))
    for folder in (output, tmp_path / "fresh"):
        prune_checkpoint(gpt2, folder, calibration=text, method="wanda", **SMALL)
    assert tiny.contents(output) == tiny.contents(tmp_path / "fresh")


def test_the_weights_in_memory_do_not_grow_with_depth(text, tmp_path, monkeypatch):
    """Counts every array that was read from a file and is still alive."""
    stored = journal.StoredTensor
    read, alive, peaks = stored.read, [], []

    def counted(tensor):
        array = read(tensor)
        alive.append(weakref.ref(array.base))
        peaks[-1] = max(peaks[-1], sum(one().nbytes for one in alive if one() is not None))
        return array

    monkeypatch.setattr(stored, "read", counted)
    monkeypatch.setattr("twofour.checkpoint._output.SHARD_BYTES", 2**14)
    for depth in (3, 9):
        monkeypatch.setitem(tiny.MODELS["llama"][1], "num_hidden_layers", depth)
        folder = tiny.saved_with_tokenizer(tiny.model("llama"), tmp_path / f"in{depth}")
        gc.collect()
        peaks.append(0)
        prune_checkpoint(folder, tmp_path / f"out{depth}", calibration=text, **SMALL)
    assert peaks[0] == peaks[1] > 0


def test_opening_a_model_reads_no_weights(tmp_path, monkeypatch):
    tiny.model("mixtral").save_pretrained(tmp_path)
    source = open_source(tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(journal.StoredTensor, "read")
        model = deferred.open_model(source)
    state = {name: parameter.read() for name, parameter in model.named_parameters()}
    torch.testing.assert_close(state, dict(tiny.model("mixtral").named_parameters()))


def test_perplexity_is_that_of_transformers(gpt2, text, tmp_path, command):
    twofour.checkpoint.prune(gpt2, tmp_path / "out")
    options = ("--text", text, "--context", 40, "--max-tokens", 100, "--reference", gpt2, "--json")
    score = json.loads(command("eval", tmp_path / "out", *options)[1])
    ids = transformers.AutoTokenizer.from_pretrained(gpt2)(text.read_text(), return_tensors="pt")
    windows, choices = ids.input_ids[:, :100].split(40, 1), []
    models = {
        "perplexity": twofour.load(tmp_path / "out"),
        "reference_perplexity": tiny.model("gpt2"),
    }
    for name, model in models.items():
        results = [model(window, labels=window) for window in windows]
        loss = sum(result.loss.item() * (result.logits.shape[1] - 1) for result in results)
        assert score[name] == pytest.approx(math.exp(loss / 97), rel=1e-5)
        choices.append(torch.cat([result.logits[0, :-1].argmax(1) for result in results]))
    assert score["count"] == 97
    assert score["agreement"] == pytest.approx((choices[0] == choices[1]).double().mean().item())


def test_max_tokens_counts_tokens_however_long_they_are(gpt2, tmp_path):
    (tmp_path / "wide.txt").write_text((" " * 500).join(tiny.WORDS))
    assert evaluate(gpt2, text=tmp_path / "wide.txt", max_tokens=20).count == 19


def test_accuracy_from_each_kind_of_labelled_file(classifier, tmp_path):
    (model, folder), lines = classifier, tiny.sentences(20)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    labels = [model(**tokenizer(x, return_tensors="pt")).logits.argmax().item() for x in lines]
    rows = list(zip(lines, [1 - label for label in labels[:5]] + labels[5:], strict=True))
    forms = {
        "a.tsv": "sentence\tlabel\n" + "".join(f"{x}\t{y}\n" for x, y in rows),
        "b.csv": "Reviews\n\nLabel;Text\n"
        + "".join(f'{["BAD", "Good"][y]};"{x}"\n' for x, y in rows),
        "c.jsonl": "\n\n".join(json.dumps({"text": x, "label": y}) for x, y in rows),
    }
    for name, content in forms.items():
        (tmp_path / name).write_text(content)
        assert evaluate(folder, labelled=tmp_path / name).accuracy == 0.75
    outcome = prune_checkpoint(folder, tmp_path / "out", calibration=tmp_path / "a.tsv", epochs=1)
    assert outcome.score.count == 3
    (tmp_path / "a.tsv").write_text("sentence\tlabel\nw1\t1\nw2\tso-so\n")
    with pytest.raises(ValueError, match="line 3, has the label 'so-so'; the model's are 0 or bad"):
        evaluate(folder, labelled=tmp_path / "a.tsv")


def test_what_cannot_be_calibrated_says_what_to_pass(classifier, plain, text, tmp_path, command):
    _, folder = classifier
    out = ("-o", tmp_path / "out")
    assert "pass --calibration with a text" in command("prune", folder, *out)[0]
    assert "use --method magnitude" in command("prune", plain, *out)[0]
    assert "pass --reference" in command("eval", folder, "--text", text)[0]
    assert "4 to 512" in command("prune", folder, *out, "--calibration", text, "--context", 513)[0]
    tiny.model("gpt2").save_pretrained(tmp_path / "bare")
    assert "no usable tokenizer" in command("eval", tmp_path / "bare", "--text", text)[0]


def test_magnitude_is_scored_on_what_the_other_methods_hold_out(gpt2, text, tmp_path, command):
    options = ("--calibration", text, "--samples", 16, "--context", 32, "--json")
    scores = [
        json.loads(command("prune", gpt2, "-o", tmp_path / name, "--method", name, *options)[1])
        for name in ("magnitude", "wanda")
    ]
    magnitude, wanda = (result["score"] for result in scores)
    assert magnitude["reference_perplexity"] == pytest.approx(wanda["reference_perplexity"])
    assert magnitude["perplexity"] not in (wanda["perplexity"], wanda["reference_perplexity"])

    text.write_text("\n")
    code, _, _ = command("prune", gpt2, "-o", tmp_path / "out", "--method", "magnitude", *options)
    assert "is empty" in code
    assert not (tmp_path / "out").exists()


def test_the_card_says_what_was_done_and_keeps_the_licence(gpt2, text, tmp_path):
    fields = "license: mit\nmodel-index:\n- name: dense\n  results: []\n"
    fields += "library_name: transformers\ntags:\n- toy\n"
    (gpt2 / "README.md").write_text(f"---\n{fields}---\n# Toy\n\n- By its makers\n")
    outcome = prune_checkpoint(
        gpt2, tmp_path / "out", method="wanda", calibration=text, quantize="int8", **SMALL
    )
    card = (tmp_path / "out/README.md").read_text()
    assert card.startswith("---\nlicense: mit\ntags:\n- toy\nlibrary_name: twofour\n---\n")
    assert "From `gpt2`: pruned to 2:4 by wanda, on 16 samples of `text.txt`, with int8" in card
    assert f"perplexity {outcome.score.perplexity:.2f} (dense: " in card
    assert card.index("twofour.load(") < card.index("# Toy\n\n- By its makers")
    assert str(tmp_path) not in card


def test_a_model_is_held_whole_only_within_the_containers_memory(monkeypatch):
    weights = Weights(tiny.model("gpt2"), torch.device("cpu"))
    assert streamed_blocks(weights) == []
    monkeypatch.setattr("twofour._core.memory_limit", lambda: 10**5)
    assert len(streamed_blocks(weights)) == 2


@pytest.mark.parametrize(("method", "copies"), [("reconstruct", 2), ("wanda", 1)])
def test_calibration_whose_states_cannot_fit_is_refused(method, copies, monkeypatch):
    model = tiny.model("gpt2")
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    short, long = ({"input_ids": torch.randint(90, (rows, 32))} for rows in (1, 64))
    states = 4 * model.config.n_embd * 32 * 64 * 20_000
    monkeypatch.setattr("twofour._core.memory_limit", lambda: 2 * 10**9)
    with pytest.raises(ValueError, match=f"{method} needs about") as refusal:
        prune(model, [short, *[long] * 20_000], method=method)
    assert f"{1 + copies * states / 1e9:.1f} GB of memory, and cpu has 2.0 GB" in str(refusal.value)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
