"""Rewrites an ONNX file that was exported elsewhere."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from twofour._base.arrays import Array
from twofour._hosts.onnx import files
from twofour._hosts.onnx.graph import is_a
from twofour._hosts.onnx.layers import linear_layers, use_sparse_layers
from twofour._hosts.onnx.sessions import RUNTIME_ERRORS, check_outputs, open_session
from twofour._matrix import SparseMatrix, compress, is_sparse
from twofour.checkpoint._staging import check_new, staged, sync


@dataclass(frozen=True)
class Compressed:
    path: str
    layers: int
    dense_layers: int  # that are not 2:4
    dense_bytes: int
    nbytes: int
    error: float | None  # None if the original does not run on inputs that were made up


def _if_sparse(weights: Array) -> tuple[str, SparseMatrix] | None:
    return ("", compress(weights)) if is_sparse(weights) else None


def _made_up(value: ir.Value) -> Array:
    """Integers are 0 or 1, which suits token ids, masks and token types alike."""
    shape = [
        size if isinstance(size, int) else 8 if axis else 2
        for axis, size in enumerate(value.shape or ())
    ]
    dtype, random = (value.dtype or ir.DataType.FLOAT).numpy(), np.random.default_rng(0)
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    return np.asarray(np.arange(np.prod(shape)).reshape(shape) % 5 != 1, dtype)


def _rewrite(source: Path, target: Path, shown: Path) -> Compressed:
    dense = files.read(source)
    dense_bytes = files.weight_bytes(dense)
    inputs = {v.name or "": _made_up(v) for v in dense.graph.inputs if not v.is_initializer()}
    is_quantized = any(is_a(node, "MatMulInteger", "DequantizeLinear") for node in dense.graph)
    original = open_session(source)
    model = files.optimized(dense)
    if not (layers := use_sparse_layers(model, _if_sparse)):
        remedy = (
            "give the file from before its quantization"
            if is_quantized
            else ("prune the checkpoint, and use `twofour export --format onnx`")
        )
        raise ValueError(f"{source} has no layer with float32 weights that are 2:4: {remedy}")
    files.write(model, target)
    session, error = open_session(target), None
    try:
        expected = original.run(None, inputs)
    except RUNTIME_ERRORS:
        pass
    else:
        error = check_outputs(session, inputs, expected)
    left = len(linear_layers(model.graph)) + 3 * sum(is_a(n, "Attention") for n in model.graph)
    return Compressed(str(shown), layers, left, dense_bytes, files.weight_bytes(model), error)


def compress_file(source: Path, output: Path) -> Compressed:
    """`output` is a folder, or the name of a new .onnx file."""
    source, output = source.expanduser(), output.expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"{source} does not exist")
    if output.suffix.lower() != ".onnx":
        check_new(output)
        with staged(output) as folder:
            return _rewrite(source, folder / files.MODEL, output / files.MODEL)

    both = [files.weights_file(output), output]  # the graph last, since it is what loads
    for path in both:
        if path.exists():
            raise FileExistsError(f"{path} already exists: remove it or choose another output")
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".twofour-", dir=output.parent) as scratch:
        result = _rewrite(source, Path(scratch, output.name), output)
        for path in both:
            sync(Path(scratch, path.name))
            Path(scratch, path.name).rename(path)
    return result
