"""From one checkpoint to another, streaming."""

import contextlib
import itertools
import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from twofour import _matrix
from twofour._base.arrays import FLOATS, PRUNABLE, Array, cast
from twofour._base.quantization import INT8_ROWS, Quantization
from twofour._base.table import Table
from twofour._base.types import DType, named
from twofour.checkpoint._card import add_to_card, public_name
from twofour.checkpoint._files import read_json, write_json
from twofour.checkpoint._layers import choose_layers
from twofour.checkpoint._locate import Model, PathName, side_files
from twofour.checkpoint._manifest import Coding, Layout
from twofour.checkpoint._output import CheckpointWriter, ShardWriter, write_index
from twofour.checkpoint._report import Report, inspect, stored_bytes
from twofour.checkpoint._roles import choose_tables, last_norm
from twofour.checkpoint._source import CONFIG, Source, open_source
from twofour.checkpoint._staging import check_new, staged
from twofour.checkpoint._tensors import Tensor, about, join_parts, read_as

# Called with the tensor in hand, the bytes read before it, and the bytes in all.
Progress = Callable[[str, int, int], None]
# Gives a tensor by name, with the scales of each of its matrices if it has been rounded already.
Reader = Callable[[str], tuple[Array, Array | None]]

MAGNITUDE_METHODS: dict[str, Callable[[Array], Array]] = {
    "magnitude": _matrix.prune,
    "magnitude-tile": lambda weights: _matrix.prune(weights, "tile"),
}
_DTYPES = {
    **dict.fromkeys(("float32", "f32", "fp32"), "float32"),
    **dict.fromkeys(("float16", "f16", "fp16"), "float16"),
    **dict.fromkeys(("bfloat16", "bf16"), "bfloat16"),
}


def find_method(name: str) -> Callable[[Array], Array]:
    if name not in MAGNITUDE_METHODS:
        raise ValueError(
            f"unknown method {name!r}; choose from {', '.join(MAGNITUDE_METHODS)}. Those that "
            "need calibration are in twofour.torch.prune and prune_checkpoint"
        )
    return MAGNITUDE_METHODS[name]


def find_dtype(name: str) -> DType:
    if name not in _DTYPES:
        raise ValueError(f"unknown dtype {name!r}; choose float32, float16 or bfloat16")
    return named(_DTYPES[name])


def _open(model: Model, output: PathName) -> tuple[Source, Path]:
    target = Path(output).expanduser()
    check_new(target)  # before any download
    source = open_source(model)
    source.check_no_adapter()
    if source.folder is not None and target.resolve().is_relative_to(source.folder.resolve()):
        raise ValueError(f"{target} is inside the model's folder, which is never changed")
    return source, target


def _with_dtype(config: dict[str, Any], dtype: DType) -> dict[str, Any]:
    return {
        key: _with_dtype(value, dtype)
        if isinstance(value, dict) and "model_type" in value
        else dtype.name
        if key in ("dtype", "torch_dtype")
        else value
        for key, value in config.items()
    }


@contextlib.contextmanager
def beside_side_files(
    source: Source, target: Path, nbytes: int, dtype: DType | None = None
) -> Iterator[Path]:
    with staged(target, nbytes) as folder:
        if source.folder is not None:
            for name in side_files(source.folder):
                (folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source.folder / name, folder / name)
        config = source.config
        if config and dtype is not None:
            config = _with_dtype(config, dtype) | {"dtype": dtype.name}
        if config and config != read_json(folder / CONFIG):
            write_json(folder / CONFIG, config)
        yield folder


def _walk(source: Source, progress: Progress | None) -> Iterator[tuple[str, Tensor]]:
    total, done = sum(tensor.nbytes for tensor in source.tensors.values()), 0
    for name, tensor in source.tensors.items():
        if progress:
            progress(name, done, total)
        yield name, tensor
        done += tensor.nbytes
    if progress:
        progress("", total, total)


def _with_floats_in(source: Source, dtype: DType | None) -> dict[str, DType]:
    return {
        name: dtype if dtype is not None and tensor.dtype in PRUNABLE else tensor.dtype
        for name, tensor in source.tensors.items()
    }


class Conversion:
    """A checkpoint to be stored sparse: what becomes of each tensor, and then the writing."""

    def __init__(
        self,
        model: Model,
        output: PathName,
        dtype: str | None,
        include: Sequence[str],
        exclude: Sequence[str],
        quantization: Quantization | None = None,
        quantize_embeddings: bool = True,
    ) -> None:
        self.model = model
        self._storage = f", with int{quantization.bits} weights" if quantization else ""
        self._dtype = chosen = find_dtype(dtype) if dtype is not None else None
        self.source, self.target = _open(model, output)
        if self.source.manifest and self.source.manifest.quantized:
            raise ValueError(f"{model} is quantized already: start from the float model")
        tensors = self.source.tensors
        self.choices = choose_layers(tensors, self.source.config, include, exclude, chosen)
        if not any(isinstance(choice, Layout) for choice in self.choices.values()):
            reasons = sorted(set(map(str, self.choices.values()))) or ["it has no tensors"]
            raise ValueError(
                f"{model} has no layer to store sparse ({'; '.join(reasons)}): --include chooses "
                "others"
            )
        self.dtypes = _with_floats_in(self.source, chosen)
        self._quantized: dict[str, Quantization] = {}
        if quantization:
            shapes = {name: t.shape for name, t in tensors.items() if self.dtypes[name] in FLOATS}
            tables = choose_tables(shapes, self.choices) if quantize_embeddings else ()
            layers = (name for name in tensors if isinstance(self.choices[name], Layout))
            self._quantized = dict.fromkeys(tables, INT8_ROWS) | dict.fromkeys(layers, quantization)
        self._sizes = {
            name: stored_bytes(
                self.choices[name], t.shape, self.dtypes[name].itemsize, self._quantized.get(name)
            )
            for name, t in tensors.items()
        }
        self.nbytes = sum(self._sizes.values())

    def check_tables(self) -> None:
        """Finds now what would stop `write` at the end of a long run."""
        for name, tensor in self.source.tensors.items():
            if name in self._quantized and isinstance(self.choices[name], str):
                with about(name):
                    Table.of(tensor.read())

    def _as_table(self, name: str, array: Array) -> Table:
        tensors = self.source.tensors
        norm = last_norm({key: tensor.shape for key, tensor in tensors.items()}, name)
        return Table.of(array, [tensors[key].read() for key in norm])

    def table(self, name: str) -> Table | None:
        """None unless the tensor is to be stored as dense int8."""
        if name not in self._quantized or isinstance(self.choices[name], Layout):
            return None
        return self._as_table(name, self.source.tensors[name].read())

    def leave_dense(self, names: Iterable[str], reason: str) -> None:
        for name in names:
            self.choices[name] = reason
            self._quantized.pop(name, None)

    def _store(
        self,
        writer: CheckpointWriter,
        name: str,
        array: Array,
        scales: Array | None,
        method: Callable[[Array], Array] | None,
    ) -> None:
        choice, dtype = self.choices[name], self.dtypes[name]
        quantization = self._quantized.get(name)
        coding = Coding(quantization, dtype.name) if quantization else None

        def compressed(index: int, matrix: Array) -> _matrix.SparseMatrix:
            matrix = method(matrix) if method else matrix
            if quantization is None:
                return _matrix.compress(cast(matrix, dtype, "it"))
            if scales is not None:
                return _matrix.quantize_with(matrix, scales[index], quantization)
            floats = matrix if matrix.dtype in FLOATS else cast(matrix, named("float32"), "it")
            return _matrix.quantize(_matrix.compress(floats), *quantization)

        if isinstance(choice, Layout):
            stack = choice.to_stack(array)
            if method is not None or _matrix.is_sparse(stack):
                matrices = itertools.starmap(compressed, enumerate(stack))
                writer.add(name, join_parts(matrices, choice), choice, coding)
            else:
                writer.add(name, [cast(array, dtype, "it")], "not 2:4")
        elif coding:
            table = self._as_table(name, array)
            writer.add(name, [table.codes, table.scales], choice, coding)
        else:
            writer.add(name, [cast(array, dtype, "it")], choice)

    def write(
        self,
        action: str,
        method: Callable[[Array], Array] | None = None,
        read: Reader | None = None,
        progress: Progress | None = None,
    ) -> Report:
        """Without a `method`, only what is 2:4 already is stored sparse. `read` gives the tensors
        in place of the source. `action` is for the model card."""
        with beside_side_files(self.source, self.target, self.nbytes, self._dtype) as folder:
            writer = CheckpointWriter(folder)
            for name, tensor in _walk(self.source, progress):
                writer.shards.make_room(self._sizes[name])
                with about(name):
                    array, scales = read(name) if read else (tensor.read(), None)
                    self._store(writer, name, array, scales, method)
                    del array  # before the next is read
            if not writer.finish().sparse:
                raise ValueError(f"no layer of {self.model} is 2:4 already: use `twofour prune`")
            add_to_card(folder, f"From {public_name(self.model)}: {action}{self._storage}.")
        return inspect(self.target)


def prune(
    model: Model,
    output: PathName,
    *,
    method: str = "magnitude",
    dtype: str | None = None,
    quantize: str | None = None,
    group_size: int | None = None,
    quantize_embeddings: bool = True,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    progress: Progress | None = None,
) -> Report:
    """Prunes a model's layers by magnitude and writes it compressed. `dtype` converts all floats.

    `quantize`, "int8" or "int4", rounds the kept weights to nearest, and the vocabulary's
    embeddings and heads to dense int8 unless `quantize_embeddings` is false.
    `twofour.torch.prune_checkpoint` has the calibrated methods, which lose far less quality.
    """
    chosen, quantization = find_method(method), Quantization.named(quantize, group_size)
    conversion = Conversion(
        model, output, dtype, include, exclude, quantization, quantize_embeddings
    )
    return conversion.write(f"pruned to 2:4 by {method}, without data", chosen, progress=progress)


def compress(
    model: Model,
    output: PathName,
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    progress: Progress | None = None,
) -> Report:
    """Compresses the layers that are 2:4 already, and changes no weight."""
    return Conversion(model, output, None, include, exclude).write(
        "compressed, with no weight changed", progress=progress
    )


def export(
    model: Model, output: PathName, *, dtype: str | None = None, progress: Progress | None = None
) -> Report:
    """Writes a plain Hugging Face checkpoint, with the zeros in place. `dtype` converts all
    floats; float32 holds quantized weights exactly."""
    chosen = find_dtype(dtype) if dtype is not None else None
    source, target = _open(model, output)
    dtypes = _with_floats_in(source, chosen)
    sizes = {name: math.prod(t.shape) * dtypes[name].itemsize for name, t in source.tensors.items()}
    with beside_side_files(source, target, sum(sizes.values()), chosen) as folder:
        shards = ShardWriter(folder, "model")
        for name, tensor in _walk(source, progress):
            shards.make_room(sizes[name])
            with about(name):
                shards.add({name: read_as(tensor, dtypes[name])})
        weight_map = shards.finish()
        if len(set(weight_map.values())) > 1:
            write_index(folder, weight_map, shards.total_bytes)
        if source.manifest is not None:
            add_to_card(folder, "Exported to dense tensors.")
    return inspect(target)
