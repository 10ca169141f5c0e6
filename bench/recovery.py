"""What `twofour prune --recover` gives back, and what a dense model of half the size gets instead.

apt install wordnet-base fortunes tuxpaint-stamps-default mate-backgrounds
apt install opencv-doc lomiri-wallpapers-16.04
python bench/recovery.py [ROW ...] --data DATA -o FOLDER

DATA has wikitext-2/{calibration,test}.txt, sst-2/{train,dev}.tsv and sts-b/{train,test}.csv. FOLDER
keeps each result, and a run that was stopped resumes. bench/frontier.py then draws the plot.
"""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import _sentences
import images
import torch
import transformers
from _command import Figures, recorded, run
from quality import SCORING

import twofour

GPT2, SMOLLM = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
INT8 = ("--quantize", "int8", "--quantize-inputs")
CONTEXT = 512  # of the rivals, in training and scoring: past it, half the width falls apart
Options = argparse.Namespace


def wikitext(options: Options) -> Path:
    return Path(options.data, "wikitext-2/calibration.txt")


def sentences(options: Options) -> Path:
    if not (path := Path(options.output, "sentences.txt")).exists():
        _sentences.write_corpus(options.data, options.share, path)
    return path


def phrases(options: Options) -> Path:
    return Path(options.data, "sst-2/train.tsv")


def pictures(options: Options) -> Path:
    if not (folder := Path(options.output, "images")).exists():
        images.write_training_data(options.share, draft := folder.with_suffix(".draft"))
        draft.rename(folder)
    return folder / "training"


def perplexity(model: str, output: Path, options: Options) -> Figures:
    test = options.data / "wikitext-2/test.txt"
    score, _ = run("eval", output, "--text", test, "--reference", model, *SCORING)
    ratio = score["perplexity"] / score["reference_perplexity"]
    return {"perplexity": score["perplexity"], "over dense": ratio}


def vectors(model: str, output: Path, options: Options) -> Figures:
    dense = transformers.AutoModel.from_pretrained(model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    with torch.inference_mode():
        ours, theirs = (
            _sentences.score_embedder(one, dense, tokenizer, options.data)
            for one in (twofour.load(output, quantize_inputs=True), dense)
        )
    return ours | {"dense STS-B": theirs["STS-B"]}


def accuracy(model: str, output: Path, options: Options) -> Figures:
    dev = options.data / "sst-2/dev.tsv"
    score, _ = run("eval", output, "--labelled", dev, "--reference", model, "--quantize-inputs")
    return {name: score[name] for name in ("accuracy", "reference_accuracy", "agreement")}


def agreement(model: str, output: Path, options: Options) -> Figures:
    score, _ = run(
        "eval", output, "--images", options.output / "images/scoring", "--reference", model
    )
    return {"agreement": score["agreement"]}


class Row(NamedTuple):
    model: str
    data: Callable[[Options], Path] | None
    budget: str  # with the pruning before it, at most two hours on two cores
    score: Callable[[str, Path, Options], Figures]
    more: tuple[str, ...] = ()


ROWS = {
    "gpt2": Row(GPT2, wikitext, "130min", perplexity),
    "gpt2-short": Row(GPT2, wikitext, "20min", perplexity, ("--context", str(CONTEXT))),
    "gpt2-no-data": Row(GPT2, None, "125min", perplexity),
    "smollm2": Row(SMOLLM, wikitext, "140min", perplexity),
    "smollm2-no-data": Row(SMOLLM, None, "125min", perplexity),
    "minilm": Row(MINILM, sentences, "105min", vectors, INT8),
    "minilm-short": Row(MINILM, sentences, "12min", vectors, INT8),
    "sst2": Row(CLASSIFIER, phrases, "35min", accuracy, INT8),
    "resnet": Row("microsoft/resnet-50", pictures, "110min", agreement, ("--samples", "512")),
}
# The rate of each, over a 2:4 model's: the better of 1 and 2.5, on MiniLM's held-out data.
CUTS = {"width": 1, "depth": 2.5}
RIVALS = {f"{row}-half-{cut}": (row, cut) for row in ("minilm-short", "gpt2-short") for cut in CUTS}


def _last_check(report: Figures) -> Figures:
    last = report["curve"][-1]
    return {"trained_on": last["count"], "curve": report["curve"]}


def recover(name: str, options: Options) -> Figures:
    row = ROWS[name]
    data = ("--calibration", row.data(options)) if row.data else ()
    budget = ("--recover", options.budget or row.budget)
    report, cost = run("prune", row.model, "-o", options.output / name, *data, *budget, *row.more)
    return cost | _last_check(report)


def train_rival(name: str, options: Options) -> Figures:
    """For as much CPU time as the 2:4 model took, its pruning included."""
    row_name, cut = RIVALS[name]
    row, ours = ROWS[row_name], result_of(row_name, options)
    assert row.data
    arguments = (
        row.model,
        cut,
        row.data(options),
        f"{ours['cpu_seconds']:.0f}s",
        "--rate",
        CUTS[cut],
    )
    program = (Path(__file__).with_name("_rivals.py"),)
    report, cost = run(*arguments, "-o", options.output / name, program=program)
    return cost | _last_check(report)


def result_of(name: str, options: Options) -> Figures:
    record = options.output / f"{name}.json"
    if name in RIVALS:  # frontier.py scores them
        return recorded(record, train_rival, name, options) | {"score": {}}
    result, row = recorded(record, recover, name, options), ROWS[name]
    score = functools.partial(row.score, row.model, options.output / name, options)
    return result | {"score": recorded(options.output / f"{name}-score.json", score)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"of {', '.join([*ROWS, *RIVALS])}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--budget", help="in place of each row's own")
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="has the packages")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    lines = ["| Row | Score | Trained on | CPU time | Peak memory |", "|---|---|--:|--:|--:|"]
    for name in options.rows or [*ROWS, *RIVALS]:
        result = result_of(name, options)
        score = ", ".join(f"{key} {value:.4g}" for key, value in result["score"].items())
        lines.append(
            f"| {name} | {score} | {result['trained_on']:,} | "
            f"{result['cpu_seconds'] / 60:.0f} min | {result['peak_bytes'] / 1e9:.1f} GB |"
        )
    print("\n".join(lines))


if __name__ == "__main__":
    main()
