"""`twofour plugin`, and `twofour inspect` of a GGUF file."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from twofour._base.text import family, print_table, size
from twofour._hosts import gguf_files, plugins
from twofour.cli._terminal import Json, note, print_json


def plugin(
    host: Annotated[str, typer.Argument(metavar="ggml", help="The runtime that will load it.")],
    source: Annotated[
        Path | None,
        typer.Option(metavar="LLAMA_CPP", help="Build it first, against this source tree."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print the path of the plug-in for llama.cpp."""
    if source is not None:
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
