"""`twofour compress`, `export` and `inspect`."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from twofour import checkpoint
from twofour._base.text import family, print_table, printable, size
from twofour.checkpoint import Report, TensorReport
from twofour.checkpoint._locate import with_hub_options
from twofour.cli import hosts
from twofour.cli._terminal import Json, note, print_json, progress_bar

Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A Hub name, a checkpoint folder or a .safetensors file."),
]
Revision = Annotated[str | None, typer.Option(help="Of a Hub model: a branch, a tag or a commit.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="A new or empty folder.")]
Include = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Also take these tensors. May repeat.")
]
Exclude = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Keep these dense; '*' leaves only --include. May repeat."),
]
DTypeName = Annotated[str | None, typer.Option(help="Convert to float32, float16 or bfloat16.")]


def _print_sizes(report: Report) -> None:
    def row(title: str, dense: int, sparse: int) -> list[str]:
        return [title, size(dense), size(sparse), f"{sparse / dense:.1%}" if dense else "-"]

    is_sparse = report.format_version is not None
    layers = f"{report.layers} {'sparse' if is_sparse else 'prunable'} tensors"
    rows = [
        ["", "dense", "2:4" if is_sparse else "as 2:4", "share"],
        row(layers, report.layer_dense_bytes, report.layer_sparse_bytes),
        row("whole model", report.dense_bytes, report.sparse_bytes),
    ]
    print_table(rows, "<>>>")


def _type_of(tensor: TensorReport) -> str:
    if tensor.bits is None:
        return tensor.dtype
    return f"int{tensor.bits}" + (f"/{tensor.group_size}" if tensor.group_size else "")


def _print_tensors(report: Report, each: bool) -> None:
    groups: dict[tuple[str, ...], list[TensorReport]] = defaultdict(list)
    for tensor in report.tensors:
        state = (
            "2:4" if tensor.sparse else "prunable" if tensor.prunable else f"dense: {tensor.reason}"
        )
        shape = "x".join(map(str, tensor.shape)) or "scalar"
        dtype = _type_of(tensor)
        if each:
            groups[tensor.name, shape, dtype, state].append(tensor)
        elif len(tensor.shape) < 2:
            groups["(biases, norms and scalars)", "", "", state].append(tensor)
        else:
            groups[family(tensor.name), shape, dtype, state].append(tensor)
    rows = [["tensor", "count", "shape", "type", "size", "stored as"]]
    for (name, shape, dtype, state), members in groups.items():
        title = members[0].name if len(members) == 1 and shape else name
        rows.append(
            [title, str(len(members)), shape, dtype, size(sum(t.nbytes for t in members)), state]
        )
    print_table(rows, "<><<><")


def finish(report: Report, output: Path, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    print(f"Wrote {printable(str(output))}: {size(report.nbytes)}")
    if report.format_version is not None:
        _print_sizes(report)


def compress(
    model: Model,
    output: Output,
    include: Include = None,
    exclude: Exclude = None,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Store a model that is 2:4 already compressed, changing no weight.

    For an .onnx file, the output is a folder or another .onnx file."""
    if model.lower().endswith(".onnx"):
        if include or exclude or revision:
            raise ValueError("an ONNX file takes none of --include, --exclude and --revision")
        hosts.compress_onnx(Path(model), output, as_json)
        return
    with progress_bar("compressing") as progress:
        report = checkpoint.compress(
            with_hub_options(model, revision=revision),
            output,
            include=include or (),
            exclude=exclude or (),
            progress=progress,
        )
    finish(report, output, as_json)
    if left := [tensor.name for tensor in report.tensors if tensor.reason == "not 2:4"]:
        note(f"warning: {len(left)} layers are not 2:4 and stayed dense, the first {left[0]}")


def export(
    model: Model,
    output: Output,
    form: Annotated[str, typer.Option("--format", metavar="safetensors|onnx")] = "safetensors",
    dtype: DTypeName = None,
    quantize_inputs: Annotated[
        bool | None,
        typer.Option(
            help="In ONNX, round quantized layers' inputs to int8. [default: yes]",
            show_default=False,
        ),
    ] = None,
    timing: Annotated[bool, typer.Option(help="Time the ONNX model beside dense int8.")] = True,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Write a plain Hugging Face checkpoint with the zeros in place, or an encoder as ONNX."""
    if form not in ("safetensors", "onnx"):
        raise ValueError(f"--format is {form!r}, expected safetensors or onnx")
    if form == "onnx":
        if dtype is not None:
            raise ValueError("an ONNX model keeps the checkpoint's types: give --dtype to `prune`")
        hosts.export_onnx(
            with_hub_options(model, revision=revision), output, quantize_inputs, timing, as_json
        )
        return
    if quantize_inputs is not None:
        raise ValueError("--quantize-inputs is for --format onnx")
    with progress_bar("exporting") as progress:
        report = checkpoint.export(
            with_hub_options(model, revision=revision), output, dtype=dtype, progress=progress
        )
    finish(report, output, as_json)


def inspect(
    model: Model,
    each: Annotated[bool, typer.Option("--all", help="One line for every tensor.")] = False,
    revision: Revision = None,
    as_json: Json = False,
) -> None:
    """Show a model's size, which tensors are or could be sparse, and why the rest are dense.

    For a .gguf file, show which tensors the plug-in for llama.cpp will take."""
    if model.lower().endswith(".gguf"):
        hosts.inspect_gguf(Path(model), each, as_json)
        return
    report = checkpoint.inspect(with_hub_options(model, revision=revision))
    if as_json:
        print_json(report)
        return
    _print_tensors(report, each)
    print()
    _print_sizes(report)
