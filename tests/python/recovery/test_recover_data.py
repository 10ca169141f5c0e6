"""What recovery trains on."""

import itertools
import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import tiny
from twofour.torch._data import augment
from twofour.torch._data import corpus as corpora
from twofour.torch._data.batches import Inputs
from twofour.torch._data.data import Data
from twofour.torch._recovery import writing
from twofour.torch._recovery.budget import Budget
from twofour.torch._recovery.team import Team


def rows(batches):
    return [tuple(row) for batch in batches for row in batch["input_ids"].tolist()]


@pytest.mark.parametrize("is_large", [False, True])
def test_the_stream_gives_everything_but_what_is_held_out(is_large, tmp_path, monkeypatch):
    lines = tiny.sentences(3000)
    (tmp_path / "a.txt").write_text("\n".join(lines + lines[-50:]))
    monkeypatch.setattr(augment, "_SPLICED", 0)
    if is_large:
        monkeypatch.setattr(corpora, "_SHUFFLED_CHARACTERS", 30_000)
        monkeypatch.setattr("twofour.torch._data.batches._SAMPLED_CHARACTERS", 0)
    model = tiny.built("BertModel")
    folder = tiny.saved_with_tokenizer(model, tmp_path / "in")
    corpus = corpora.open_corpus(Inputs(model, folder), Data(tmp_path / "a.txt"), 8, 32, 0, 1)
    held = {*rows(corpus.checks), *rows(corpus.final)}
    streamed = rows(make() for make in itertools.islice(corpus.stream(), 150))
    everything = transformers.AutoTokenizer.from_pretrained(folder)(lines).input_ids
    assert set(streamed) == set(map(tuple, everything)) - held
    assert not held & set(rows(corpus.calibration))
    assert not set(rows(corpus.checks)) & set(rows(corpus.final))
    assert streamed == rows(make() for make in itertools.islice(corpus.stream(), 150))


def test_spliced_texts_end_as_the_next_but_keep_their_special_tokens():
    rows = torch.arange(200 * 12).view(200, 12)
    given = {"input_ids": rows, "token_type_ids": rows % 5}
    batch = augment.spliced(given, rows[::2, 11], torch.Generator().manual_seed(0))
    is_own = batch["input_ids"] == rows
    assert torch.equal(batch["input_ids"][~is_own], rows.roll(1, 0)[~is_own])
    assert torch.equal(batch["token_type_ids"], rows % 5)
    assert is_own[:, [0, 11]].all() and (is_own[:, :11].int().diff() <= 0).all()
    assert set(is_own.sum(1).tolist()) == set(range(2, 13))


def test_rare_tokens_are_renamed_throughout_and_keep_their_shape():
    shapes = ("Ġa", "ĠAa", "a")
    words = ["".join(letters) for letters in itertools.product("bcdefghijk", repeat=3)]
    tokens = [shape[:-1] + word for shape in shapes for word in words]
    sample = [{"input_ids": torch.arange(10).repeat(4, 25)}]  # in which the first ten are common
    renamed = augment.Renamer({token: i for i, token in enumerate(tokens)}, sample)
    ids = torch.arange(3010).repeat(2, 2)  # the last ten are special
    names = renamed({"input_ids": ids}, torch.Generator().manual_seed(0))["input_ids"]
    assert torch.equal(names, names[:1, :3010].repeat(2, 2))
    assert torch.equal(names // 1000, ids // 1000)
    stays = (ids < 10) | (ids >= 3000)
    assert torch.equal(names[stays], ids[stays]) and names[~stays].min() >= 10
    assert (names != ids).float().mean().item() == pytest.approx(0.3, abs=0.03)


def test_a_language_model_reads_its_text_as_it_is_until_it_repeats(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(augment, "_RARE", 1)
    lines = map(" ".join, itertools.product(["w1", "w2"], repeat=9))
    (tmp_path / "a.txt").write_text("\n".join(lines))  # over eight batches to train on
    inputs = Inputs(tiny.model("gpt2"), gpt2)
    corpus = corpora.open_corpus(inputs, Data(tmp_path / "a.txt"), 8, 32, 0, 1)
    batches = [make()["input_ids"].flatten() for make in itertools.islice(corpus.stream(), 30)]
    assert len(torch.cat(batches[:8]).unique()) == 3  # with the end of a line
    assert len(torch.cat(batches).unique()) > 10


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_only_an_encoder_decoder_gets_the_same_batches_again(kind, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(tiny.sentences(300)))
    model = tiny.t5() if kind == "t5" else tiny.model(kind)
    inputs = Inputs(model, tiny.saved_with_tokenizer(model, tmp_path / "in"))
    corpus = corpora.open_corpus(inputs, Data(tmp_path / "a.txt"), 8, 32, 0, 1)
    batches = [tuple(rows([make()])) for make in itertools.islice(corpus.stream(), 100)]
    assert (len(set(batches)) < 50) == (kind == "t5")


def test_running_text_keeps_its_blank_lines(gpt2, tmp_path):
    (tmp_path / "a.txt").write_text("\n\n".join(tiny.sentences(300)))
    inputs = Inputs(tiny.model("gpt2"), gpt2)
    corpus = corpora.open_corpus(inputs, Data(tmp_path / "a.txt"), 8, 32, 0, 1)
    row = max(rows(make() for make in itertools.islice(corpus.stream(), 2)), key=len)
    assert (3, 3) in itertools.pairwise(row)


@pytest.mark.parametrize("text", ["w1 w2 w3", "w1 w2 w3\n" * 500])
def test_too_little_to_hold_out(text, gpt2, tmp_path):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(ValueError, match="too little to recover on"):
        corpora.open_corpus(Inputs(tiny.model("gpt2"), gpt2), Data(tmp_path / "a.txt"), 8, 32, 0, 1)


def test_a_chat_model_writes_plain_texts_and_chats(gpt2, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "OPENINGS", ("w10 w11", "w12 w13 w14"))
    monkeypatch.setattr(writing, "REQUESTS", ("w20",))
    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2)
    tokenizer.chat_template = "{% for m in messages %}<s> w0 {{ m.content }} </s>{% endfor %}"
    writer = writing.Writer(tiny.model("gpt2"), tokenizer, 8, True)
    team = Team(torch.device("cpu"))
    writer.fill(tmp_path / "text", Budget.of(4096), 1, 0, team, lambda *_: None)
    files = (tmp_path / "text").glob("*.jsonl")
    texts = [
        tokenizer.decode(json.loads(line)["input_ids"])
        for path in files
        for line in path.read_text().splitlines()
    ]
    assert len(texts) == 256
    for start, share in (("w10 w11", 0.2), ("w12 w13 w14", 0.2), ("<s> w0 w20", 0.4)):
        assert sum(t.startswith(start) for t in texts) / 256 == pytest.approx(share, abs=0.08)


def test_images_come_as_they_are_until_they_repeat(tmp_path):
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(processor))
    (folder := tmp_path / "images").mkdir()
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(20, 32, 32, 3))):
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i:02}.png")
    corpus = corpora.open_corpus(Inputs(tiny.model("resnet"), tmp_path), Data(folder), 16, 4, 0, 1)

    def images(batches):
        return {image.numpy().tobytes() for batch in batches for image in batch["pixel_values"]}

    batches = [make() for make in itertools.islice(corpus.stream(), 8)]
    assert images(batches[:4]) == images(corpus.calibration)
    assert len(images(batches)) == 32


def test_augmented_images_stay_inside_their_pictures():
    ramp = torch.linspace(0, 1, 32).expand(64, 3, 32, 32)
    images = augment.augmented({"pixel_values": ramp}, torch.Generator().manual_seed(0))[
        "pixel_values"
    ]
    slopes = images.diff(dim=3)[:, 0, 0, 1:-1]
    torch.testing.assert_close(slopes, slopes[:, :1].expand_as(slopes), atol=1e-5, rtol=0)
    assert 16 < (slopes[:, 0] < 0).sum() < 48 and slopes.abs().max() <= 1 / 31 + 1e-5


def test_an_encoder_gets_sentences_paragraphs_and_passages_of_all_that_was_written():
    written = [f"Text {n} starts here. Text {n} goes on.\nText {n} ends here." for n in range(48)]
    texts = writing.for_encoder(written)
    assert sorted(" ".join(texts).split()) == sorted(" ".join(written).split())
    assert {text.count(".") for text in texts} == {1, 2, 3, 6, 9, 12, 18}
