"""`twofour export --format onnx`."""

import functools
import hashlib
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch

from twofour import _core
from twofour._base.arrays import Array
from twofour._base.quantization import NEEDS_QUANTIZED
from twofour._base.table import Table
from twofour._base.timing import Timing
from twofour._hosts.onnx import dense_int8, files
from twofour._hosts.onnx.layers import round_inputs, use_sparse_layers
from twofour._hosts.onnx.sessions import (
    check_outputs,
    largest_error,
    open_peers,
    open_session,
    take_turns,
)
from twofour._hosts.onnx.tables import use_int8_tables
from twofour._matrix import SparseMatrix
from twofour.checkpoint._card import add_to_card
from twofour.checkpoint._convert import beside_side_files
from twofour.checkpoint._locate import Model, PathName
from twofour.checkpoint._source import Source, open_source
from twofour.checkpoint._staging import check_new
from twofour.checkpoint._tensors import SparseTensor, TableTensor
from twofour.torch._export.encoder import Encoder
from twofour.torch._models.load import from_config, read_dense_state
from twofour.torch._running.weights import Progress

_ROUNDS = 7
_Stored = TypeVar("_Stored")


@dataclass(frozen=True)
class Speed:
    case: str
    dense_int8: Timing
    sparse: Timing
    speedup: float


@dataclass(frozen=True)
class Exported:
    """Errors are the norm of an output's difference from PyTorch's, over that output's norm."""

    path: str
    nbytes: int
    layers: int
    inputs: list[str]
    outputs: list[str]
    quantize_inputs: bool
    error: float
    dense_int8_error: float | None  # on the same weights
    threads: int
    speeds: list[Speed]


def _digest(weights: Array) -> tuple[tuple[int, ...], bytes]:
    return weights.shape, hashlib.sha256(np.ascontiguousarray(weights, np.float32).data).digest()


def _finder(
    stored: Iterable[tuple[str, _Stored, Array]],
) -> Callable[[Array], tuple[str, _Stored] | None]:
    """The exporter renames and transposes weights, so the stored ones are found by their values."""
    known = {_digest(dense): (name.removesuffix(".weight"), one) for name, one, dense in stored}
    shapes = {shape for shape, _ in known}
    return lambda weights: known.get(_digest(weights)) if weights.shape in shapes else None


def _stored_layers(source: Source) -> Callable[[Array], tuple[str, SparseMatrix] | None]:
    return _finder(
        (name, matrix, matrix.to_dense())
        for name, tensor in source.tensors.items()
        if isinstance(tensor, SparseTensor)
        for matrix in tensor.matrices()
    )


def _stored_tables(source: Source) -> Callable[[Array], tuple[str, Table] | None]:
    tables = {name: t.table() for name, t in source.tensors.items() if isinstance(t, TableTensor)}
    return _finder((name, one, one.to_dense(np.dtype("f4"))) for name, one in tables.items())


def open_encoder(source: Source) -> Encoder:
    """With dense float32 weights, and attention in plain operations."""
    model = from_config(source, read_dense_state, None, {"dtype": torch.float32})
    model.set_attn_implementation("eager")
    assert source.folder is not None
    return Encoder(model, source.folder)


def dense_graph(encoder: Encoder) -> Any:
    files.check_size(sum(weight.nbytes for weight in encoder.parameters()))
    with files.without_logging():
        return files.optimized(
            encoder.to_onnx(), "attention_mask" if encoder.masks_only_padding else None
        )


def arrays(tensors: dict[str, torch.Tensor]) -> dict[str, Array]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}


def _time(encoder: Encoder, ours: Any, peers: list[Any]) -> list[Speed]:
    speeds = []
    for batch, length in ((1, 16), (1, 64), (8, 128)) if encoder.reads_text else ((1, 0), (4, 0)):
        inputs = arrays(encoder.example(batch, length))
        runs = {
            str(i): functools.partial(one.run, None, inputs) for i, one in enumerate([ours, *peers])
        }
        sparse, *others = take_turns(runs, _ROUNDS).values()
        dense = min(others, key=lambda timing: timing.median_ms)
        case = (
            "{} x {} tokens".format(*inputs["input_ids"].shape)
            if length
            else f"{batch} image{'s' * (batch > 1)}"
        )
        speeds.append(Speed(case, dense, sparse, dense.median_ms / sparse.median_ms))
    return speeds


def export_onnx(
    model: Model,
    output: PathName,
    *,
    quantize_inputs: bool | None = None,
    measure: bool = True,
    progress: Progress | None = None,
) -> Exported:
    """Writes an encoder's checkpoint as a folder with model.onnx, and checks that against PyTorch.

    Quantized layers round their inputs to int8, as ONNX Runtime's own do, unless `quantize_inputs`
    is False. With `measure`, it is timed beside the runtime's dense int8.
    """
    target, show = Path(output).expanduser(), progress or (lambda *_: None)
    check_new(target)
    source = open_source(model)
    if source.manifest is None:
        raise ValueError(f"{model} is not a twofour checkpoint: make one with `twofour prune`")
    source.check_no_adapter()
    is_quantized = bool(source.manifest.quantized.keys() & source.manifest.sparse.keys())
    if quantize_inputs and not is_quantized:
        raise ValueError(NEEDS_QUANTIZED)
    rounds, threads = is_quantized and quantize_inputs is not False, _core.get_num_threads()

    show("exporting", 0)
    encoder = open_encoder(source)
    dense = dense_graph(encoder)
    sparse = dense.clone()
    if not (layers := use_sparse_layers(sparse, _stored_layers(source))):
        raise ValueError(f"{model} has no 2:4 linear layer, and ONNX convolutions stay dense")
    use_int8_tables(sparse, _stored_tables(source))

    show("checking", 0.5)
    # Neither has the sizes that the exporter saw.
    examples = [encoder.example(3, 40, pads=True), encoder.example(1, 5)]
    with torch.no_grad():
        probes = [(arrays(one), list(arrays(encoder.results(one)).values())) for one in examples]
    with beside_side_files(source, target, files.weight_bytes(sparse)) as folder:
        # Rounded inputs would hide a small fault, so the check comes before them.
        files.write(sparse, path := folder / files.MODEL)
        session = open_session(path, threads)
        error = max(check_outputs(session, *probe) for probe in probes)
        if rounds:
            del session
            round_inputs(sparse)
            files.write(sparse, path)
            session = open_session(path, threads)
            error = max(largest_error(session, *probe) for probe in probes)
        add_to_card(folder, "Exported to ONNX.")

        speeds, peer_error = [], None
        if measure:
            show("timing it beside dense int8", 0.7)
            with tempfile.TemporaryDirectory() as scratch:
                peers = [
                    peer
                    for one in dense_int8.write_both(dense, Path(scratch))
                    for peer in open_peers(one, threads).values()
                ]
                peer_error = min(
                    max(largest_error(one, *probe) for probe in probes) for one in peers
                )
                speeds = _time(encoder, session, peers)
        nbytes = path.stat().st_size + files.weights_file(path).stat().st_size
    names = (
        [value.name or "" for value in side] for side in (sparse.graph.inputs, sparse.graph.outputs)
    )
    return Exported(
        str(target / files.MODEL),
        nbytes,
        layers,
        next(names),
        next(names),
        rounds,
        error,
        peer_error,
        threads,
        speeds,
    )
