"""Each kind of model is calibrated on what it gets in use, and scored by what it is for."""

import dataclasses
import difflib
import itertools
import json

import numpy as np
import pytest
import soundfile
import torch
import transformers
from PIL import Image
from torch import nn
from torch.nn import functional

import tiny
import twofour
from tiny import built, t5
from twofour.torch import PruningWarning, evaluate, prune, prune_checkpoint
from twofour.torch._data.batches import Inputs
from twofour.torch._data.data import Data
from twofour.torch._data.tasks import choose_context
from twofour.torch._pruning.pruner import Pruner

pytestmark = pytest.mark.filterwarnings("ignore::twofour.torch.PruningWarning")
LINES = tiny.sentences(24)


@pytest.fixture
def compared(tmp_path):
    """Gives the score of a model pruned by magnitude, and the outputs of both for each input."""

    def run(dense, inputs=tuple((line,) for line in LINES), files=(), **tokens):
        folder = tiny.saved_with_tokenizer(dense, tmp_path / "in", marks=True, **tokens)
        for name, content in dict(files).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        twofour.checkpoint.prune(folder, tmp_path / "out")
        names = ("text",) if len(inputs[0]) == 1 else ("query", "passage")
        (tmp_path / "a.json").write_text(
            json.dumps([dict(zip(names, one, strict=True)) for one in inputs])
        )
        score = evaluate(tmp_path / "out", text=tmp_path / "a.json", reference=folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        encoded = [tokenizer(*one, return_tensors="pt") for one in inputs]
        run = (
            (lambda m, x: m.generate(**x, max_new_tokens=128)[0])
            if dense.can_generate()
            else lambda m, x: m(**x)
        )
        with torch.no_grad():
            return score, *(
                [run(m, x) for x in encoded] for m in (twofour.load(tmp_path / "out"), dense)
            )

    return run


def spearman(a, b):
    return np.corrcoef([torch.as_tensor(x).flatten().argsort().argsort().numpy() for x in (a, b)])[
        0, 1
    ]


def test_a_reranker_is_scored_by_its_order(compared):
    pairs = list(itertools.pairwise(LINES))
    score, *outputs = compared(built("BertForSequenceClassification", num_labels=1), pairs)
    assert (score.count, score.similarity) == (len(pairs), None)
    assert score.rank_correlation == pytest.approx(
        spearman(*(torch.cat([r.logits for r in o]) for o in outputs))
    )
    assert "rankings" in score.large_loss


@pytest.mark.parametrize("mode", ["mean_tokens", "cls_token"])
def test_an_embedder_is_scored_by_its_sentence_vectors(compared, mode):
    score, *outputs = compared(
        built("BertModel"), files={"1_Pooling/config.json": {f"pooling_mode_{mode}": True}}
    )
    states = [[result.last_hidden_state[0] for result in results] for results in outputs]
    ours, theirs = (
        functional.normalize(torch.stack([x[0] if "cls" in mode else x.mean(0) for x in one]))
        for one in states
    )
    assert score.count == len(LINES)
    assert score.similarity == pytest.approx((ours * theirs).sum(1).mean().item(), abs=1e-5)
    upper = torch.ones(len(LINES), len(LINES)).triu(1) > 0
    assert score.rank_correlation == pytest.approx(
        spearman(*((x @ x.T)[upper] for x in (ours, theirs))), abs=1e-3
    )
    assert "rebuild any index" in score.advice


def test_question_answering_is_scored_by_its_spans(compared):
    def span(result):
        spans = itertools.combinations_with_replacement(range(result.start_logits.shape[1]), 2)
        return max(spans, key=lambda s: result.start_logits[0, s[0]] + result.end_logits[0, s[1]])

    model = built("BertForQuestionAnswering", initializer_range=0.1)
    score, ours, theirs = compared(model, list(itertools.pairwise(LINES)))
    assert (
        0
        < score.agreement
        == np.mean([span(a) == span(b) for a, b in zip(ours, theirs, strict=True)])
        < 1
    )
    assert (score.count, score.similarity) == (len(ours), None)


def test_a_tagger_gets_no_credit_for_finding_nothing(compared):
    model = built("BertForTokenClassification", id2label=dict(enumerate("XOY")))
    model.classifier.bias.data[1] = 4
    score, *outputs = compared(model)
    ours, theirs = (torch.cat([result.logits[0].argmax(1) for result in one]) for one in outputs)
    found = (ours != 1) | (theirs != 1)
    assert 0 < score.count == found.sum() < len(found)
    assert score.agreement == pytest.approx((ours == theirs)[found].double().mean().item())


def test_a_masked_model_is_scored_on_masked_tokens(compared):
    score, outputs, _ = compared(tiny.model("bert"), mask_token="<unk>")
    assert 0.05 < score.count / sum(result.logits.shape[1] for result in outputs) < 0.3
    assert score.perplexity != score.reference_perplexity


def test_an_encoder_decoder_is_scored_by_what_it_writes(compared):
    score, ours, theirs = compared(t5(), [(line,) for line in LINES[:3]])
    ratios = [
        difflib.SequenceMatcher(None, a.tolist(), b.tolist(), False).ratio()
        for a, b in zip(ours, theirs, strict=True)
    ]
    assert 0 < score.overlap == pytest.approx(np.mean(ratios)) and score.overlap < 1
    assert score.count == sum(len(tokens) - 1 for tokens in theirs)


def test_a_language_model_that_repeats_itself_gets_a_warning(gpt2, text):
    score = evaluate(gpt2, text=text, reference=gpt2, context=64)
    assert 0 < score.repetition == score.reference_repetition and score.large_loss is None
    assert (
        "repetition"
        in dataclasses.replace(score, repetition=0.9, reference_repetition=0.3).large_loss
    )


def test_a_decoder_is_calibrated_on_what_it_writes(text, tmp_path, monkeypatch):
    seen, walk = {}, Pruner._walk

    def noting(pruner, chain, batches, *rest):
        seen[pruner] = batches
        walk(pruner, chain, batches, *rest)

    monkeypatch.setattr(Pruner, "_walk", noting)
    folder = tiny.saved_with_tokenizer(t5(), tmp_path / "in")
    prune_checkpoint(folder, tmp_path / "out", method="wanda", calibration=text, samples=3)
    prune(t5(), [{"input_ids": torch.tensor(tiny.TOKENS)}], method="wanda")
    rows = [
        row
        for batches in seen.values()
        for batch in batches
        for row in zip(batch["input_ids"], batch["decoder_input_ids"], strict=True)
    ]
    assert len(rows) == 3 + 2
    for source, given in rows:
        assert torch.equal(given, t5().generate(source[None], max_new_tokens=128)[0, :-1])


def test_wanda_keeps_large_weights_of_inputs_that_a_short_calibration_missed():
    def kept(positions):
        layer = nn.Linear(4, 1)
        layer.weight.data = torch.tensor([[9.0, 1, 2, 3]])
        x = torch.tensor([0.0, 1, 1, 1]).expand(positions, 4)
        return prune(layer, [x], method="wanda").weight.tolist()

    assert (kept(8), kept(8000)) == ([[9, 0, 0, 3]], [[0, 0, 2, 3]])


@pytest.mark.parametrize("kind", ["bert", "llama", "mixtral", "t5"])
@pytest.mark.parametrize("method", ["reconstruct", "wanda"])
def test_padding_is_not_data(kind, method):
    build = t5 if kind == "t5" else lambda: tiny.model(kind)
    rows = [
        torch.randint(2, 97, (length,), generator=torch.Generator().manual_seed(length))
        for length in (9, 14, 20)
    ]
    ids = nn.utils.rnn.pad_sequence(rows, True, padding_side="left" if kind == "llama" else "right")
    padded, apart = (
        {"input_ids": ids, "attention_mask": (ids != 0).long()},
        [{"input_ids": row[None]} for row in rows],
    )
    if kind == "t5":
        padded["labels"] = ids.where(ids != 0, -100)
        apart = [batch | {"labels": batch["input_ids"]} for batch in apart]
    expected = prune(build(), apart, method=method).state_dict()
    for batch in (padded, tuple(padded.values()))[: 1 if kind == "t5" else 2]:
        torch.testing.assert_close(
            prune(build(), [batch], method=method).state_dict(), expected, atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_tower_without_data_stays_dense_and_the_report_says_so(quantize, text, tmp_path):
    vision = transformers.CLIPVisionConfig(**tiny.IMAGE_MODELS["vit"][1])
    parts = {
        "vision_config": vision,
        "text_config": tiny.model("llama").config,
        "image_token_index": 2,
    }
    folder = tiny.saved_with_tokenizer(
        dense := built("LlavaForConditionalGeneration", parts), tmp_path / "in"
    )
    with pytest.warns(
        PruningWarning, match="14 layers got no input from the calibration data and stayed dense"
    ):
        outcome = prune_checkpoint(
            folder,
            tmp_path / "out",
            method="wanda",
            calibration=text,
            context=32,
            quantize=quantize,
        )
    assert outcome.report.layers == 14
    assert (
        sum(tensor.reason == "got no calibration data" for tensor in outcome.report.tensors) == 14
    )
    towers = (
        model.model.vision_tower.state_dict() for model in (twofour.load(tmp_path / "out"), dense)
    )
    torch.testing.assert_close(*towers, atol=0, rtol=0)


@pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])
def test_speech_models_take_a_folder_of_audio(kind, tmp_path, command):
    if kind == "whisper":
        sizes = {
            f"{side}_{key}": size
            for side in ("encoder", "decoder")
            for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
        }
        tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "decoder_start_token_id"), 0)
        model = built(
            "WhisperForConditionalGeneration",
            sizes | tokens,
            vocab_size=97,
            d_model=16,
            eos_token_id=1,
            max_source_positions=50,
            max_target_positions=16,
            begin_suppress_tokens=None,
        )
        extractor = transformers.WhisperFeatureExtractor(chunk_length=1)
    else:
        model = built("Wav2Vec2ForCTC", conv_dim=[8] * 7, num_conv_pos_embeddings=4)
        extractor = transformers.Wav2Vec2FeatureExtractor()
    extractor.save_pretrained(folder := tiny.saved_with_tokenizer(model, tmp_path / "in"))
    (audio := tmp_path / "audio").mkdir()
    for name, rate, channels in (("a.wav", 16000, 1), ("b.FLAC", 44100, 2), ("c.ogg", 8000, 1)):
        soundfile.write(audio / name, 0.1 * tiny.weights(rate, channels, seed=rate), rate)
    code, out, err = command(
        "prune", folder, "-o", tmp_path / "out", "--calibration", audio, "--epochs", 1, "--json"
    )
    assert code == 0, err
    assert json.loads(out)["layers"] == {"whisper": 16, "wav2vec2": 13}[kind]
    assert evaluate(folder, audio=audio, reference=folder).agreement == 1
    (audio / "d.wav").write_text("silence")
    assert (
        "d.wav is not readable audio"
        in command("eval", folder, "--audio", audio, "--reference", folder)[0]
    )


def test_a_timm_model(tmp_path):
    import timm

    torch.manual_seed(0)
    dense = timm.create_model("test_resnet").eval()
    timm.models.save_for_hf(dense, tmp_path / "in", safe_serialization=True)
    (tmp_path / "images").mkdir()
    for i, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(3, 20, 20, 3), dtype=np.uint8)
    ):
        Image.fromarray(pixels).save(tmp_path / "images" / f"{i}.png")
    outcome = prune_checkpoint(
        tmp_path / "in", tmp_path / "out", method="wanda", calibration=tmp_path / "images"
    )
    assert {t.name: t.reason for t in outcome.report.tensors}["fc.weight"] == "output head"
    assert outcome.report.layers > 8 and outcome.score.agreement is not None
    twofour.checkpoint.export(tmp_path / "out", tmp_path / "dense")
    exported, x = (
        timm.create_model(f"local-dir:{tmp_path / 'dense'}", pretrained=True).eval(),
        torch.randn(1, 3, 32, 32),
    )
    torch.testing.assert_close(
        twofour.load(tmp_path / "out")(x).logits, exported(x), atol=1e-4, rtol=1e-4
    )


def test_an_encoder_decoder_without_a_head(text, tmp_path):
    folder = tiny.saved_with_tokenizer(transformers.T5Model(t5().config), tmp_path / "in")
    outcome = prune_checkpoint(
        folder, tmp_path / "out", method="wanda", calibration=text, samples=4
    )
    assert outcome.report.layers == 2 * (6 + 10) and 0 < outcome.score.similarity < 1


@pytest.mark.parametrize(
    ("name", "positions", "context"),
    [
        ("GPT2LMHeadModel", 1024, 1024),
        ("GPT2LMHeadModel", 100, 100),
        ("OPTForCausalLM", 2048, 2048),
        ("GPTBigCodeForCausalLM", 8192, 2048),
        ("LlamaForCausalLM", 1024, 512),  # as many as its tokens, whose table is not of positions
        ("BertModel", 1024, 512),
    ],
)
def test_a_language_model_is_calibrated_at_all_its_learnt_positions(name, positions, context):
    model = built(name, vocab_size=1024, max_position_embeddings=positions)
    assert choose_context(model, None) == context
    assert choose_context(model, 64) == 64


@pytest.mark.parametrize(("words", "context"), [(700, 512), (4000, 512), (4200, 1024)])
def test_a_short_text_gets_short_windows(words, context, gpt2, tmp_path):
    (tmp_path / "text.txt").write_text("w1 " * words)
    inputs = Inputs(tiny.model("gpt2"), gpt2)
    batches, _ = inputs.calibration(Data(tmp_path / "text.txt"), None, None, 0)
    assert {batch["input_ids"].shape[1] for batch in batches} == {context}
