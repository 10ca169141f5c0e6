"""A 2:4 encoder inside ONNX Runtime, beside the dense model there and in OpenVINO.

pip install openvino nncf
python bench/encoders.py DENSE [--checkpoint PRUNED] [--pairs FILE] -o FOLDER

Without a checkpoint it prunes by magnitude, which serves for speed alone. FOLDER keeps the models,
so a second run only measures.
"""

import argparse
import functools
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import twofour
from twofour._base.timing import Timing
from twofour._hosts.onnx import dense_int8, files
from twofour._hosts.onnx.sessions import largest_error, open_peers, open_session, take_turns
from twofour.checkpoint._convert import beside_side_files
from twofour.checkpoint._source import open_source
from twofour.torch._export.encoder import Encoder
from twofour.torch._export.onnx import arrays, dense_graph, open_encoder

THREADS = 2
CASES = {
    "int8": ((1, 16), (1, 64), (1, 256), (8, 32), (8, 128), (32, 128)),
    "f32": ((1, 16), (8, 128)),
}
RESIDENT = """
import sys, numpy as np, onnxruntime as runtime
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
options = runtime.SessionOptions()
options.intra_op_num_threads = 2
options.register_custom_ops_library(sys.argv[1])
before, session = resident(), runtime.InferenceSession(sys.argv[2], options)
for ids in np.random.default_rng(0).integers(30000, size=(50, 1, 64)):
    inputs = {one.name: np.ones_like(ids) for one in session.get_inputs()}
    session.run(None, inputs | {"input_ids": ids})
print(resident() - before)
"""


def without_vocabulary_head(name: str, folder: Path) -> str:
    if not transformers.AutoConfig.from_pretrained(name).architectures[0].endswith("MaskedLM"):
        return name
    if not folder.exists():
        transformers.AutoModel.from_pretrained(name).save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    return str(folder)


def write_dense(name: str, encoder: Encoder, folder: Path) -> None:
    """With each of the runtime's two attentions."""
    if len(list(folder.glob("dense-*"))) == 4:
        return
    folder.mkdir(parents=True, exist_ok=True)
    apart = dense_graph(encoder)
    graphs = {"apart": apart, "together": dense_int8.with_layers_in_attention(apart)}
    for variant, model in graphs.items():
        for kind, write in (("f32", files.write), ("int8", dense_int8.write_int8)):
            if not (target := folder / f"dense-{kind}-{variant}").exists():
                with beside_side_files(open_source(name), target, 0) as stage:
                    write(model, stage / files.MODEL)


def dense_sessions(kind: str, folder: Path) -> dict[str, Any]:
    return {
        f"{one.name}, {norms}": session
        for one in sorted(folder.glob(f"dense-{kind}-*"))
        for norms, session in open_peers(one / files.MODEL, THREADS).items()
    }


def openvino_int8(encoder: Encoder, folder: Path) -> Callable[[dict[str, Any]], Any]:
    """Quantized after calibration, as its makers advise for transformers."""
    import nncf
    import openvino

    if not (path := folder / "openvino.xml").exists():
        files.write(encoder.to_onnx(), exported := folder / "exported.onnx")
        samples = nncf.Dataset(
            [arrays(encoder.example(2, length)) for length in range(16, 144, 16)]
        )
        model = nncf.quantize(
            openvino.convert_model(exported),
            samples,
            model_type=nncf.ModelType.TRANSFORMER,
            subset_size=8,
        )
        openvino.save_model(model, path, compress_to_fp16=False)
    settings = {"INFERENCE_NUM_THREADS": THREADS, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.compile_model(path, "CPU", settings).create_infer_request()
    return functools.partial(request.infer, share_inputs=True, share_outputs=True)


def write_ours(name: str, checkpoint: str | None, folder: Path) -> None:
    for kind in CASES:
        if not (folder / kind).exists():
            pruned = checkpoint if checkpoint and kind == "int8" else folder / "pruned"
            if pruned != checkpoint:
                twofour.checkpoint.prune(name, pruned, quantize=kind if kind == "int8" else None)
            twofour.torch.export_onnx(pruned, folder / kind, measure=False)
            shutil.rmtree(folder / "pruned", ignore_errors=True)


def resident_megabytes(folder: Path) -> str:
    command = [sys.executable, "-c", RESIDENT, twofour.plugin("onnxruntime"), folder / files.MODEL]
    return f"{int(subprocess.run(command, capture_output=True, check=True).stdout) / 1e6:.0f}"


def shown(timing: Timing) -> str:
    return f"{timing.median_ms:.3g} ({timing.spread:.0%})"


def compare(kind: str, encoder: Encoder, options: argparse.Namespace) -> None:
    folder = options.output
    peers = dense_sessions(kind, folder)
    sessions = {kind: open_session(folder / kind / files.MODEL, THREADS), **peers}
    runs = {name: functools.partial(one.run, None) for name, one in sessions.items()}
    probe = encoder.example(2, 40, pads=True)
    expected = list(arrays(encoder.results(probe)).values())
    errors = {name: largest_error(one, arrays(probe), expected) for name, one in peers.items()}
    print(f"\n{kind}: the peers are at most {max(errors.values()):.1%} from PyTorch")
    if kind == "int8" and importlib.util.find_spec("nncf"):
        runs["OpenVINO"] = openvino_int8(encoder, folder)
        difference = runs["OpenVINO"](arrays(probe))[0] - expected[0]
        print(f"OpenVINO is {np.linalg.norm(difference) / np.linalg.norm(expected[0]):.1%} from it")

    print(f"\n| {kind}, ms | 2:4 | Dense | Speed-up | OpenVINO | Fastest dense graph |")
    print("|---|--:|--:|--:|--:|---|")
    for batch, length in CASES[kind]:
        inputs = arrays(encoder.example(batch, length))
        times = take_turns(
            {name: functools.partial(run, inputs) for name, run in runs.items()}, options.rounds
        )
        best = min(errors, key=lambda name: times[name].median_ms)
        ratio = times[best].median_ms / times[kind].median_ms
        other = shown(times["OpenVINO"]) if "OpenVINO" in times else ""
        cells = f"{batch} x {length}", shown(times[kind]), shown(times[best]), f"{ratio:.2f}"
        print("|", " | ".join([*cells, other, best]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dense")
    parser.add_argument("--checkpoint", help="the same model, pruned and in int8")
    parser.add_argument("--pairs", help="rated pairs, to score both int8 models on")
    parser.add_argument("--rounds", type=int, default=9, help="0 only writes the models")
    parser.add_argument("--output", "-o", type=Path, required=True)
    options = parser.parse_args()
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)

    options.output.mkdir(parents=True, exist_ok=True)
    options.dense = without_vocabulary_head(options.dense, options.output / "encoder")
    encoder = open_encoder(open_source(options.dense))
    write_ours(options.dense, options.checkpoint, options.output)
    write_dense(options.dense, encoder, options.output)
    if importlib.util.find_spec("nncf"):
        openvino_int8(encoder, options.output)
    for kind in CASES if options.rounds else ():
        compare(kind, encoder, options)
        # Only now, since a page that two processes map is not given back.
        least = min(map(resident_megabytes, options.output.glob(f"dense-{kind}-*")), key=int)
        print(f"| resident MB | {resident_megabytes(options.output / kind)} | {least} | | | |")
    for name in ("int8", "dense-int8-together") if options.pairs else ():
        score = twofour.torch.evaluate(
            options.output / name, pairs=options.pairs, reference=options.dense
        )
        print(
            name,
            *(
                f"{title}: {ours}" + f" (dense {theirs})" * bool(theirs)
                for title, theirs, ours in score.rows()
            ),
            sep="; ",
        )


if __name__ == "__main__":
    main()
