"""Runs the manual's examples on a tiny model, and follows its links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch

import tiny
import twofour
from twofour import checkpoint

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
BLOCK = re.compile(r"^(?:<!-- (needs .*?) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings(
    "ignore::twofour.torch.PruningWarning", "ignore:fan_in_fan_out"
)


def blocks(page, *languages):
    """Those that need nothing more than this machine has."""
    found = BLOCK.findall(page.read_text())
    return [(kind, text) for needs, kind, text in found if kind in languages and not needs]


def add_an_encoder(monkeypatch):
    monkeypatch.setattr("twofour.torch._export.onnx._ROUNDS", 2)
    tiny.saved_with_tokenizer(tiny.built("BertModel"), Path("ENCODER"), True, pad_token="<unk>")
    checkpoint.prune("ENCODER", "encoder", quantize="int8")
    twofour.torch.export_onnx("encoder", "served", measure=False)
    rows = zip(tiny.sentences(30), tiny.sentences(30, 1), map(str, range(30)), strict=True)
    Path("pairs.csv").write_text("\n".join(map(",".join, rows)))


@pytest.fixture
def files(page, gpt2, text, tmp_path, monkeypatch):
    """What the examples name. A folder by a Hub model's name stands in for the download."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twofour.torch._data.batches.default_tokens", lambda _: 512)
    monkeypatch.setattr("twofour._base.timing._MIN_ROUNDS", 2)
    for name in ("MODEL", "openai-community/gpt2"):
        shutil.copytree(gpt2, name)
    for name in ("my_text.txt", "test.txt"):
        shutil.copy(text, name)
    checkpoint.prune(gpt2, "out")
    checkpoint.prune(gpt2, "small", quantize="int8")
    if "--format onnx" in "".join(text for _, text in blocks(page, "sh")):
        add_an_encoder(monkeypatch)
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    twofour.set_num_threads(0)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples(page):
    scope = {}
    for _, text in blocks(page, "python"):
        exec(compile(text, page.name, "exec"), scope)
    assert scope.keys() & {"twofour", "gpu"}


def commands(page):
    """Each with the lines that the page shows it printing."""
    for kind, text in blocks(page, "sh", "console"):
        first, *shown = text.removeprefix("$ ").splitlines()
        lines = [(first, shown)] if kind == "console" else [(one, []) for one in (first, *shown)]
        yield from ((line, printed) for line, printed in lines if line.startswith("twofour "))


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("page", [p for p in PAGES if any(commands(p))], ids=lambda p: p.name)
def test_commands(page, command):
    for line, shown in commands(page):
        words = shlex.split(line, comments=True)[1:]
        if "-o" in words:
            shutil.rmtree(words[words.index("-o") + 1], ignore_errors=True)
        code, out, _ = command(*words)
        assert code == 0, line
        assert [one for one in shown if one not in out.splitlines()] == []


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for link in re.findall(r"\]\((?!http)(.*?)\)", BLOCK.sub("", page.read_text())):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
