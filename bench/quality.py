"""Perplexity, time and peak memory of each pruning method, through the command line.

python bench/quality.py MODEL --calibration calibration.txt --test test.txt -o FOLDER

Without --calibration the model writes its own, once: the first method's time and memory include
that. FOLDER keeps each result, so a second run measures only what is missing. OMP_NUM_THREADS sets
the threads.
"""

import argparse
import shutil
from pathlib import Path

from _command import TWOFOUR, Figures, recorded, run

CALIBRATED = ("reconstruct", "sparsegpt", "wanda")
METHODS = ("dense", *CALIBRATED, "magnitude")
SCORING = ("--context", "1024", "--max-tokens", "65536")


def prune(method: str, output: Path, options: argparse.Namespace) -> Figures:
    text = options.output / f"{Path(options.model).name}-self-written.pt"
    arguments = ["prune", options.model, "-o", output, "--method", method]
    program: tuple[object, ...] = TWOFOUR
    writes = False
    if method in CALIBRATED and options.calibration:
        arguments += ["--calibration", options.calibration]
    elif method in CALIBRATED:
        program, writes = (Path(__file__).with_name("_shared_text.py"), text), not text.exists()
    shutil.rmtree(output, ignore_errors=True)
    report, cost = run(*arguments, program=program)
    return {**cost, "held_out": report.get("score"), "wrote_text": writes}


def measure(method: str, output: Path, options: argparse.Namespace) -> Figures:
    model, result = options.model, {}
    if method != "dense":
        model, result = output, prune(method, output, options)
    score, _ = run("eval", model, "--text", options.test, *SCORING)
    return {"perplexity": score["perplexity"], **result}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--calibration", type=Path)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--output", "-o", type=Path, required=True)
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    rows = ["| Method | Perplexity | CPU time | Wall time | Peak memory |", "|---|" + "--:|" * 4]
    for method in options.methods:
        data = options.calibration.stem if options.calibration else "self-written"
        name = "-".join([Path(options.model).name, method, *[data] * (method in CALIBRATED)])
        record = options.output / f"{name}.json"
        result = recorded(record, measure, method, options.output / name, options)
        title = f"{method}, and writing the text" if result.get("wrote_text") else method
        cost = "| | |"
        if method != "dense":
            cost = (
                f"{result['cpu_seconds']:.0f} s | {result['wall_seconds']:.0f} s | "
                f"{result['peak_bytes'] / 1e9:.1f} GB |"
            )
        rows.append(f"| {title} | {result['perplexity']:.2f} | {cost}")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
