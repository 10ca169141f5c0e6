"""`twofour plugin`, and what the other commands do with GGUF and ONNX files."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from twofour._base.text import family, print_table, printable, size
from twofour._hosts import gguf_files, plugins
from twofour.checkpoint._locate import Model
from twofour.cli._terminal import Json, note, print_json, share_bar, with_pytorch

_LARGE_ERROR = 0.1


def plugin(
    host: Annotated[
        str, typer.Argument(metavar="ggml|onnxruntime", help="The runtime that will load it.")
    ],
    source: Annotated[
        Path | None,
        typer.Option(metavar="LLAMA_CPP", help="Build ggml's first, against this source tree."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the path of the plug-in for llama.cpp or ONNX Runtime."""
    if source is not None and host == "ggml":
        note("building the plug-in")
    path = plugins.plugin(host, source=source)
    if as_json:
        print_json({"path": path})
    else:
        print(path)


def inspect_gguf(path: Path, each: bool, as_json: bool) -> None:
    tensors = gguf_files.inspect_gguf(path)
    taken = sum(tensor.reason is None for tensor in tensors)
    nbytes, held = sum(t.nbytes for t in tensors), sum(t.held_bytes for t in tensors)
    if as_json:
        print_json({"taken": taken, "nbytes": nbytes, "held_bytes": held, "tensors": tensors})
        return

    groups: dict[tuple[str, ...], list[gguf_files.GgufTensor]] = defaultdict(list)
    for tensor in tensors:
        if each or len(tensor.shape) > 1:
            shape, state = "x".join(map(str, tensor.shape)), tensor.reason or "2:4, gains"
            groups[tensor.name if each else family(tensor.name), shape, tensor.type, state].append(
                tensor
            )
    rows = [["tensor", "count", "shape", "type", "size", "with the plug-in"]]
    for (name, shape, kind, state), members in groups.items():
        title = members[0].name if len(members) == 1 else name
        rows.append(
            [title, str(len(members)), shape, kind, size(sum(t.nbytes for t in members)), state]
        )
    print_table(rows, "<><<><")
    print(f"\nThe plug-in takes {taken} tensors. The weights need {size(held)} of {size(nbytes)}.")
    if spoilt := sorted({t.type for t in tensors if t.reason == gguf_files.SPOILT}):
        note(
            f"warning: {' and '.join(spoilt)} cannot hold an exact zero. Quantize the unquantized "
            "file again, to Q8_0, Q6_K, Q4_0 or Q3_K_S"
        )


def compress_onnx(path: Path, output: Path, as_json: bool) -> None:
    from twofour._hosts.onnx.compress import compress_file

    result = compress_file(path, output)
    if as_json:
        print_json(result)
    else:
        sizes = f"{size(result.nbytes)}, from {size(result.dense_bytes)}"
        print(f"Wrote {printable(result.path)}: {sizes}, with {result.layers} sparse layers")
    if result.dense_layers:
        note(f"warning: {result.dense_layers} layers are not 2:4 and stayed dense")
    if result.error is None:
        note("warning: the original does not run on made-up inputs, so the two were not compared")


def export_onnx(
    model: Model, output: Path, quantize_inputs: bool | None, timing: bool, as_json: bool
) -> None:
    with with_pytorch() as twofour_torch, share_bar() as shown:
        result = twofour_torch.export_onnx(
            model, output, quantize_inputs=quantize_inputs, measure=timing, progress=shown
        )
    if result.error > _LARGE_ERROR:
        note("warning: rounding its inputs changes this model much; try --no-quantize-inputs")
    if as_json:
        print_json(result)
        return
    layers = f"{result.layers} sparse layers" + " on int8 inputs" * result.quantize_inputs
    print(f"Wrote {printable(result.path)}: {size(result.nbytes)}, with {layers}")
    print(f"It takes {', '.join(result.inputs)}, and gives {', '.join(result.outputs)}.")
    print(f"Its outputs are {result.error:.2%} from PyTorch's.")
    if result.speeds:
        print(f"Those of the runtime's dense int8 are {result.dense_int8_error:.2%} from them.\n")
        rows = [[f"threads: {result.threads}; ms (spread)", "dense int8", "2:4", "speed-up"]]
        for one in result.speeds:
            times = (f"{t.median_ms:.2f} ({t.spread:.0%})" for t in (one.dense_int8, one.sparse))
            rows.append([one.case, *times, f"{one.speedup:.2f}x"])
        print_table(rows, "<>>>")
