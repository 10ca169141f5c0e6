"""Size, speed and perplexity of a causal language model, dense and 2:4, at 16, 8 and 4 bits.

python bench/what_to_pick.py MODEL --calibration calibration.txt --test test.txt -o FOLDER

FOLDER keeps the checkpoints and the perplexities, so a second run only times. Each row is scored
and timed on the same kernels. OMP_NUM_THREADS sets the threads.
"""

import argparse
import functools
import math
import warnings
from pathlib import Path
from typing import Any

import _dense_quantized as dense
import torch
import transformers
from _command import Figures, recorded, run
from torch import nn

import twofour
from twofour._base.timing import interleave
from twofour._bench.compare import cpu_name
from twofour._bench.models import _generate
from twofour.torch._models.convert import quantized_tables, replace_parameters
from twofour.torch._models.save import _nbytes

CONTEXT, PROMPT_TOKENS, NEW_TOKENS = 1024, 128, 16

DENSE = {
    "dense f32": None,
    "dense f16": dense.float16,
    "dense int8": dense.int8,
    "dense int8, int8 inputs": dense.int8_dynamic,
    "dense int4": dense.int4,
}
SPARSE = {  # the checkpoint, and whether inputs are quantized
    "2:4 f16": ("f16", False),
    "2:4 int8": ("int8", False),
    "2:4 int8, int8 inputs": ("int8", True),
    "2:4 int4": ("int4", False),
    "2:4 int4, int8 inputs": ("int4", True),
}


def make_checkpoints(model: str, calibration: Path, folder: Path) -> None:
    """The model is pruned once, and then rounded to nearest as the dense rows are."""
    rounded = (folder / "f16", "--method", "magnitude", "--quantize")
    for name, arguments in {
        "f16": (model, "--calibration", calibration, "--context", 512, "--dtype", "float16"),
        "int8": (*rounded, "int8"),
        "int4": (*rounded, "int4"),
    }.items():
        if not (folder / name).exists():
            run("prune", *arguments, "-o", folder / name)


def build(row: str, model: str, folder: Path) -> nn.Module:
    """Dense 8- and 4-bit rows get the 2:4 rows' int8 embedding and head, so only layers differ."""
    if row in SPARSE:
        name, rounds = SPARSE[row]
        return twofour.load(folder / name, dtype=torch.float32, quantize_inputs=rounds)
    built = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    if DENSE[row]:
        dense.with_kernel(built, DENSE[row])
    for parameter in built.parameters():  # out of the mapped file, as the sparse weights are
        parameter.data = parameter.data.clone()
    if "int" in row:
        replace_parameters(built, quantized_tables(built, ()))
    return built


def size(row: str, model: nn.Module) -> int:
    """As stored: what is still a float has 16 bits, except in the first row."""
    width = 4 if row == "dense f32" else 2
    layers = sum(m.nbytes for m in model.modules() if isinstance(m, dense.Layer))
    return layers + sum(
        width * p.numel() if type(p) is nn.Parameter else _nbytes(p) for p in model.parameters()
    )


def loss(model: Any, ids: torch.Tensor) -> float:
    return model(ids, labels=ids, use_cache=False).loss.item()


def score(model: nn.Module, windows: torch.Tensor) -> Figures:
    losses = [loss(model, window[None]) for window in windows]
    return {
        "perplexity": math.exp(sum(losses) / len(losses)),
        "prompt_loss": loss(model, windows[:1, :PROMPT_TOKENS]),
    }


def print_speeds(
    models: dict[str, nn.Module], scores: dict[str, Figures], ids: Any, cpu_time: bool
) -> None:
    runs = {}
    for row, model in models.items():
        if not math.isclose(loss(model, ids), scores[row]["prompt_loss"], rel_tol=0.02):
            raise SystemExit(f"{row} no longer gives the results that were scored")
        runs[f"{row} new"] = functools.partial(_generate, model, ids[:, :1], NEW_TOKENS)
        runs[f"{row} prompt"] = functools.partial(model, ids, logits_to_keep=1)
    times = interleave(runs, 0, cpu_time)
    print(f"{cpu_name()}, {torch.get_num_threads()} threads, PyTorch {torch.__version__}")
    print("| Weights | MB | New tokens/s (spread) | Prompt tokens/s (spread) | Perplexity |")
    print("|---|--:|--:|--:|--:|")
    for row, model in models.items():
        rates = [
            f"{1e3 * count / timing.median_ms:.0f} ({timing.spread:.0%})"
            for count, timing in (
                (NEW_TOKENS, times[f"{row} new"]),
                (PROMPT_TOKENS, times[f"{row} prompt"]),
            )
        ]
        cells = [row, f"{size(row, model) / 1e6:.0f}", *rates, f"{scores[row]['perplexity']:.1f}"]
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--calibration", type=Path, required=True)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--windows", type=int, default=8, help="of 1,024 tokens, to score")
    parser.add_argument("--no-timing", action="store_true", help="only prune and score")
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # PyTorch's quantized tensors are deprecated
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    folder = options.output / Path(options.model).name
    folder.mkdir(parents=True, exist_ok=True)
    make_checkpoints(options.model, options.calibration, folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    ids = tokenizer(options.test.read_text(encoding="utf-8"), return_tensors="pt").input_ids
    windows = ids[0, : options.windows * CONTEXT].view(options.windows, CONTEXT)

    models = {row: build(row, options.model, folder) for row in (*DENSE, *SPARSE)}
    with torch.inference_mode():
        scores = {
            row: recorded(folder / f"{row}, {options.windows} windows.json", score, model, windows)
            for row, model in models.items()
        }
        if not options.no_timing:
            print_speeds(models, scores, windows[:1, :PROMPT_TOKENS], options.cpu_time)


if __name__ == "__main__":
    main()
