"""llama.cpp with the plug-in, over the same program and file without it.

python bench/llama.py layers [FILE ...] --programs BIN -o FOLDER
python bench/llama.py models DENSE.gguf PRUNED.gguf --programs BIN -o FOLDER --text TEST

BIN has a native build's llama-bench, llama-perplexity and llama-quantize, and `twofour plugin ggml`
is built for it. FOLDER keeps the files and each result, so a run that was stopped resumes.
"""

import argparse
import json
import statistics
from pathlib import Path

import _random_llama
from _command import Figures, recorded
from _llama_cpp import DIVERGENCE, Programs

import twofour
from twofour._bench.compare import cpu_name

LLAMA_1B = _random_llama.Sizes(blocks=8, width=2048, inner=8192)  # half of its blocks
FILES = ["F16", "BF16", "Q8_0", "Q4_0", "Q6_K", "Q3_K_S", "dense-F16", "dense-Q8_0", "dense-Q4_0"]
CASES = {(0, 32): "Generation", (16, 0): "Prompt of 16", (512, 0): "Prompt of 512"}
MOST_DIVERGENCE = 0.005
# In its usual Q6_K, gpt2's head alone would raise the perplexity by half.
HEAD = "--token-embedding-type", "q8_0", "--output-tensor-type", "q8_0"
Candidates = dict[str, tuple[Programs, Path]]
Options = argparse.Namespace


def take_turns(candidates: Candidates, options: Options) -> Figures:
    """Each one's memory, and its median tokens a second in each case."""
    samples: dict[str, Figures] = {name: {} for name in candidates}
    for turn in range(options.rounds):
        for name in list(candidates)[:: -1 if turn % 2 else 1]:
            programs, model = candidates[name]
            common = "-m", model, "-t", options.threads, "-o", "json"
            # The first short prompt pays for the page faults, and the long one needs no warm-up.
            output = programs.run(
                "bench", *common, "-p", "16,16,16,512", "-n", "32,32", "-r", 1, "--no-warmup"
            )
            for run in json.loads(output.printed)[1:]:
                case = CASES[run["n_prompt"], run["n_gen"]]
                samples[name].setdefault(case, []).append(run["avg_ts"])
            samples[name].setdefault("memory", []).append(output.resident_bytes)
    return {
        name: {key: statistics.median(values) for key, values in own.items()}
        for name, own in samples.items()
    }


def time_layers(name: str, programs: Programs, options: Options) -> Figures:
    pattern, _, kind = name.rpartition("-")
    if not (source := options.output / f"{pattern or 'sparse'}.gguf").exists():
        _random_llama.write(part := source.with_suffix(".part"), LLAMA_1B, not pattern)
        part.rename(source)
    model = source if kind == "F16" else programs.quantized(source, kind)
    check = programs.divergence(
        model, Path(__file__), "-c", 256, "-b", 256, "--chunks", 1, "-t", options.threads
    )
    if "twofour: took" not in check.logged or not check.figure(DIVERGENCE) < MOST_DIVERGENCE:
        raise SystemExit(f"{name} is wrong with the plug-in:\n{check.logged}{check.printed}")
    return take_turns({"stock": (programs.stock, model), "ours": (programs, model)}, options)


def layers(programs: Programs, options: Options) -> None:
    print(f"| File | {' | '.join(CASES.values())} | Memory, MB |\n|---|--:|--:|--:|--:|")
    for name in options.files or FILES:
        result = recorded(options.output / f"{name}.json", time_layers, name, programs, options)
        stock, ours = result["stock"], result["ours"]
        cells = [f"{ours[c] / stock[c]:.2f}x ({stock[c]:.0f})" for c in CASES.values()]
        memory = f"{ours['memory'] / 1e6:.0f} ({stock['memory'] / 1e6:.0f})"
        print(f"| {name} | {' | '.join(cells)} | {memory} |", flush=True)


def perplexity(programs: Programs, model: Path, options: Options) -> Figures:
    settings = "-c", 512, "--chunks", options.chunks, "-t", options.threads
    output = programs.run("perplexity", "-m", model, "-f", options.text, *settings)
    return {"perplexity": output.figure("Final estimate: PPL =")}


def models(programs: Programs, options: Options) -> None:
    dense, pruned = map(Path, options.files)
    candidates: Candidates = {
        f"dense {kind}": (programs.stock, programs.quantized(dense, kind, *HEAD))
        for kind in ("Q8_0", "Q4_0", "Q3_K")
    }
    for kind in ("Q8_0", "Q4_0"):
        model = programs.quantized(pruned, kind, *HEAD)
        candidates[f"2:4 {kind}, stock"] = programs.stock, model
        candidates[f"2:4 {kind}, plug-in"] = programs, model
    speeds = recorded(options.output / "speeds.json", take_turns, candidates, options)
    print(f"| Model | File, MB | {' | '.join(CASES.values())} | Perplexity |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (own, model) in candidates.items():
        score = recorded(options.output / f"{name}.json", perplexity, own, model, options)
        figures = model.stat().st_size / 1e6, *(speeds[name][case] for case in CASES.values())
        cells = [f"{figure:.0f}" for figure in figures]
        print(f"| {name} | {' | '.join(cells)} | {score['perplexity']:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["layers", "models"])
    parser.add_argument("files", nargs="*", help=f"for layers, some of {', '.join(FILES)}")
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--text", type=Path)
    parser.add_argument("--chunks", type=int, default=16, help="of 512 tokens, for perplexity")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.table == "models" and (len(options.files) != 2 or not options.text):
        parser.error("models needs two files and --text")
    options.output.mkdir(parents=True, exist_ok=True)
    print(f"{cpu_name()}, {options.threads} threads\n")
    table = layers if options.table == "layers" else models
    table(Programs(options.programs, twofour.plugin("ggml")), options)


if __name__ == "__main__":
    main()
