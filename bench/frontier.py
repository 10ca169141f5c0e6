"""Quality against speed: dense, dense int8, the half-size rivals, and 2:4 after recovery.

python bench/frontier.py --data DATA -o FOLDER --plot frontier.png

FOLDER is that of bench/recovery.py, and a model is drawn once it and its rivals are there. The
embedder runs in ONNX Runtime and the language model in PyTorch, both on two threads. Every point
is scored on the kernels that it is timed on.
"""

import argparse
import copy
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import _dense_quantized as dense_kernels
import _sentences
import encoders
import torch
import transformers
import what_to_pick
from _command import Figures, recorded

import twofour
from recovery import CONTEXT, CUTS, GPT2, MINILM
from twofour._base.picture import new_picture
from twofour._bench.compare import cpu_name
from twofour._bench.models import _generate
from twofour._hosts.onnx import files
from twofour._hosts.onnx.sessions import open_session, take_turns
from twofour.checkpoint._source import open_source
from twofour.torch._export.encoder import Encoder
from twofour.torch._export.onnx import arrays, open_encoder
from twofour.torch._models.convert import quantized_tables, replace_parameters

QUERY_TOKENS = 16
_COLOURS = {"dense": "tab:gray", "half": "tab:orange", "2:4": "tab:blue"}


class Way(NamedTuple):
    """To run a model. Of those with one title, the fastest counts."""

    title: str
    work: Callable[[], object]
    score: Callable[[], Figures]


def _rivals(row: str, folder: Path) -> dict[str, Any]:
    paths = {f"half {cut}": folder / f"{row}-half-{cut}/model.pt" for cut in CUTS}
    return {title: torch.load(path, weights_only=False) for title, path in paths.items()}


def embedders(row: str, options: argparse.Namespace) -> Iterator[Way]:
    source, graphs = open_source(MINILM), options.output / "onnx"
    dense, tokenizer = open_encoder(source), transformers.AutoTokenizer.from_pretrained(MINILM)
    query = arrays(dense.example(1, QUERY_TOKENS))

    def way(title: str, session: Any) -> Way:
        def model(ids: torch.Tensor) -> list[torch.Tensor]:
            tensors = ids, torch.ones_like(ids), torch.zeros_like(ids)
            inputs = arrays(dict(zip(dense.input_names, tensors, strict=True)))
            return [torch.from_numpy(session.run(["last_hidden_state"], inputs)[0])]

        return Way(
            title,
            lambda: session.run(None, query),
            lambda: _sentences.score_embedder(model, dense.model, tokenizer, options.data),
        )

    for title, model in {"dense": dense.model, **_rivals(row, options.output)}.items():
        model.set_attn_implementation("eager")
        encoders.write_dense(MINILM, Encoder(model, source.folder), graphs / title)
        for kind in ("f32", "int8"):
            sessions = encoders.dense_sessions(kind, graphs / title).values()
            yield from (way(f"{title} {kind}", session) for session in sessions)
    for title, name in (("2:4 int8", row), ("2:4 int8, long run", "minilm")):
        if (options.output / f"{name}.json").exists():
            if not (graphs / name).exists():
                twofour.torch.export_onnx(options.output / name, graphs / name, measure=False)
            yield way(title, open_session(graphs / name / files.MODEL, encoders.THREADS))


def language_models(row: str, options: argparse.Namespace) -> Iterator[Way]:
    text = (options.data / "wikitext-2/test.txt").read_text(encoding="utf-8")
    ids = transformers.AutoTokenizer.from_pretrained(GPT2)(text, return_tensors="pt").input_ids
    windows = ids[0, : 16 * CONTEXT].view(16, -1)

    def way(title: str, model: Any) -> Way:
        return Way(
            title,
            lambda: _generate(model, windows[:1, :1], what_to_pick.NEW_TOKENS),
            lambda: what_to_pick.score(model, windows),
        )

    dense = copy.deepcopy(transformers.AutoModelForCausalLM.from_pretrained(GPT2))  # not mapped
    for title, model in {"dense": dense, **_rivals(row, options.output)}.items():
        yield way(f"{title} f32", model)
        # PyTorch's fastest kernel that keeps the quality, and our own embedding and head.
        rounded = dense_kernels.with_kernel(copy.deepcopy(model), dense_kernels.int8)
        replace_parameters(rounded, quantized_tables(rounded, ()))
        yield way(f"{title} int8", rounded)
    yield way("2:4 f32", twofour.load(options.output / row))
    yield way(
        "2:4 int8", twofour.torch.convert(twofour.load(options.output / row), quantize="int8")
    )


class Panel(NamedTuple):
    title: str
    ways: Callable[[str, argparse.Namespace], Iterator[Way]]
    figure: str
    quality_label: str


PANELS = {
    "minilm-short": Panel(
        f"all-MiniLM-L6-v2: a query of {QUERY_TOKENS} tokens, in ONNX Runtime",
        embedders,
        "cosine",
        "cosine to dense on SST-2's sentences",
    ),
    "gpt2-short": Panel(
        "gpt2: new tokens, in PyTorch",
        language_models,
        "perplexity",
        "perplexity on WikiText-2 (lower is better)",
    ),
}


def draw(axes: Any, row: str, options: argparse.Namespace) -> None:
    panel = PANELS[row]
    ways = list(panel.ways(row, options))
    times = take_turns({str(i): way.work for i, way in enumerate(ways)}, options.rounds).values()
    slowest_first = sorted(zip(ways, times, strict=True), key=lambda pair: -pair[1].median_ms)
    fastest = {way.title: (way, timing) for way, timing in slowest_first}
    print(f"\n| {panel.title} | ms (spread) | Speed | Quality |\n|---|--:|--:|---|")
    for title, (way, timing) in sorted(fastest.items()):
        speed = fastest["dense f32"][1].median_ms / timing.median_ms
        score = recorded(options.output / f"{row}, {title}.json", way.score)
        figures = ", ".join(f"{key} {value:.4g}" for key, value in score.items())
        print(f"| {title} | {encoders.shown(timing)} | {speed:.2f}x | {figures} |")
        point = speed, score[panel.figure]
        axes.plot(*point, "o", color=_COLOURS[title.split()[0]])
        axes.annotate(title, point, (5, 4), textcoords="offset points", fontsize=8)
    axes.set(title=panel.title, xlabel="speed over dense f32", ylabel=panel.quality_label)
    axes.margins(0.25, 0.12)
    axes.grid(alpha=0.3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--plot", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=25)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # PyTorch's quantized tensors are deprecated
    torch.set_grad_enabled(False)
    torch.set_num_threads(encoders.THREADS)
    twofour.set_num_threads(encoders.THREADS)

    picture, results = new_picture(options.plot), {p.stem for p in options.output.glob("*.json")}
    if not (rows := [r for r in PANELS if all(f"{r}-half-{cut}" in results for cut in CUTS)]):
        parser.error(f"{options.output} has no pair of rivals from bench/recovery.py")
    print(cpu_name())
    picture.set_size_inches(6.5 * len(rows), 4.2)
    for row, axes in zip(rows, picture.subplots(1, len(rows), squeeze=False)[0], strict=True):
        draw(axes, row, options)
    picture.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
