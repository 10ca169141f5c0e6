"""The stages of pruning from one checkpoint to another, with one block in memory at a time."""

import contextlib
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from twofour import _core
from twofour._base.arrays import Array, as_array, as_tensor, torch_type
from twofour._base.quantization import Quantization
from twofour._base.text import duration, size
from twofour.checkpoint._card import add_to_card
from twofour.checkpoint._convert import Conversion, Reader
from twofour.checkpoint._locate import Model, PathName
from twofour.checkpoint._manifest import Layout, scales_name
from twofour.checkpoint._report import Report
from twofour.checkpoint._source import Source, open_source
from twofour.checkpoint._staging import check_space
from twofour.checkpoint._tensors import stored_values
from twofour.torch._data.batches import Batch, Inputs
from twofour.torch._data.tasks import medium_of
from twofour.torch._layers.table_weight import TableWeight
from twofour.torch._models.choice import possible_parameters
from twofour.torch._models.load import read_tensor
from twofour.torch._pruning.journal import Journal, open_journal
from twofour.torch._pruning.methods import METHODS
from twofour.torch._pruning.pruner import EPOCHS, Pruner, Settings
from twofour.torch._running.deferred import Deferred, open_model
from twofour.torch._running.weights import Progress, Tensors, Weights
from twofour.torch._scoring.evaluate import score
from twofour.torch._scoring.score import Score
from twofour.torch._warnings import warn

_LONG_RUN_SECONDS = 2 * 3600


def _open_dense(conversion: Conversion) -> Any:
    source = conversion.source
    if source.manifest is not None:
        raise ValueError(f"{conversion.model} is pruned already: start from the dense model")
    try:
        return open_model(source)
    except ValueError as error:
        raise ValueError(
            f"{error}; use --method magnitude, or twofour.torch.prune on the model in Python"
        ) from None


def _layouts(weights: Weights, choices: Mapping[str, Layout | str]) -> dict[str, Layout]:
    """The model's parameters that are made of tensors which the checkpoint will store sparse."""
    possible = possible_parameters(weights.model)
    return {
        name: possible[tensor]
        for name, tensor in weights.originals.items()
        if isinstance(tensor, Deferred)
        and tensor in possible
        and all(isinstance(choices[stored], Layout) for stored in tensor.stored_names)
    }


def _describe_run(source: Source, batches: Sequence[Batch], *settings: object) -> dict[str, Any]:
    digest = hashlib.sha256(repr((_core.version(), source.config, settings)).encode())
    for name, tensor in source.tensors.items():
        stored = stored_values(tensor)
        status = stored.path.stat()
        digest.update(repr((name, stored.path.resolve(), status.st_size, status.st_mtime)).encode())
    for batch in batches:
        for values in batch.values():
            digest.update(values.numpy().tobytes())
    return {"digest": digest.hexdigest()}


def _estimate(pruner: Pruner, method: str, is_self_written: bool) -> str:
    def seconds(method: str) -> float:
        return pruner.seconds(method, is_self_written)

    text = f"{method} will take about {duration(seconds(method))} and {size(pruner.nbytes())}"
    if seconds(method) >= _LONG_RUN_SECONDS:
        faster = list(METHODS)[list(METHODS).index(method) + 1 :]
        options = [f"--method {name} about {duration(seconds(name))}" for name in faster]
        text += f"; faster, but worse: {', '.join([*options, '--method magnitude minutes'])}"
    return text


def _reader(
    conversion: Conversion,
    weights: Weights,
    layouts: Mapping[str, Layout],
    changed: Tensors,
    quantization: Quantization | None,
) -> Reader:
    """Reads the checkpoint's tensors as pruning left them."""
    source = conversion.source
    users: dict[str, list[tuple[str, Deferred]]] = defaultdict(list)
    for name, tensor in weights.originals.items():
        if name in changed and isinstance(tensor, Deferred):
            for stored_name in tensor.stored_names:
                users[stored_name].append((name, tensor))

    def scales_of(stored_name: str, layout: Layout, quantization: Quantization) -> Array:
        """Spread over their weights, they take the same way back to the checkpoint's tensor."""
        spread = torch.zeros(layout.shape, dtype=torch.float32)
        for name, tensor in users[stored_name]:
            scales = as_array(changed[scales_name(name)], name)
            stack = as_tensor(quantization.spread(scales, layouts[name].stored_shape[-1]))
            tensor.write_back(layouts[name].from_stack(stack), stored_name, spread)
        span = quantization.span(layout.stored_shape[-1])
        return as_array(layout.to_stack(spread)[..., ::span], stored_name)

    def read(stored_name: str) -> tuple[Array, Array | None]:
        if stored_name not in users:
            return source.tensors[stored_name].read(), None
        choice, scales = conversion.choices[stored_name], None
        dtype = torch_type(conversion.dtypes[stored_name])
        are_layers = all(name in layouts for name, _ in users[stored_name])
        if quantization and are_layers and isinstance(choice, Layout):
            scales, dtype = scales_of(stored_name, choice, quantization), torch.float32
        stored = read_tensor(source, stored_name).to(dtype)
        for name, tensor in users[stored_name]:
            tensor.write_back(changed[name], stored_name, stored)
        return as_array(stored, stored_name), scales

    return read


def scored(
    output: PathName,
    dense: Any,
    inputs: Inputs | None,
    held_out: list[Batch],
    device: torch.device,
    progress: Progress | None,
    kind: str = "held-out data",
    quantize_inputs: bool = False,
) -> Score:
    """Scores what was written, and says so in its card."""
    source = open_source(folder := Path(output).expanduser())
    source = source.quantizing_inputs() if quantize_inputs else source
    runs_on = device if device.type == "cuda" else torch.device("cpu")
    result = score([open_model(source), dense], inputs, held_out, runs_on, progress)
    figures = [
        f"{name} {ours}" + f" (dense: {theirs})" * bool(theirs)
        for name, theirs, ours in result.rows()
    ]
    line = f"On {kind}, against the dense model: {'; '.join(figures)}."
    add_to_card(folder, f"{line} {result.advice or ''}".strip())
    return result


def check_data_options(calibration: PathName | None, column: object, samples: int | None) -> None:
    if samples is not None and samples < 1:
        raise ValueError(f"--samples is {samples}, but must be at least 1")
    if calibration is None and column:
        raise ValueError("--column is for the data of --calibration")


def needs_data(model: Model, dense: Any) -> ValueError:
    medium = medium_of(dense)
    wanted = "a text or JSON Lines file" if medium == "text" else f"a folder of {medium}"
    return ValueError(
        f"{model} cannot write its own calibration data, as a causal language model can: pass "
        f"--calibration with {wanted} like those it will see, or use --method magnitude"
    )


class Job:
    def __init__(
        self,
        model: Model,
        output: PathName,
        device: torch.device,
        *,
        method: str = "reconstruct",
        epochs: int = EPOCHS,
        permute: bool = False,
        dtype: str | None = None,
        quantize: str | None = None,
        group_size: int | None = None,
        quantize_embeddings: bool = True,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        seed: int = 0,
    ) -> None:
        quantization = Quantization.named(quantize, group_size)
        settings = Settings(method, epochs, permute, seed, quantization)
        conversion = Conversion(
            model, output, dtype, include, exclude, quantization, quantize_embeddings
        )
        conversion.check_tables()
        self.conversion, self.settings, self.dense = conversion, settings, _open_dense(conversion)
        self.weights = Weights(self.dense, device)
        self.layouts = _layouts(self.weights, conversion.choices)
        if not self.layouts:
            raise ValueError(f"{conversion.model} has no chosen layer that can be calibrated")
        self.types = {
            name: torch_type(conversion.dtypes[tensor.stored_names[0]])
            for name, tensor in self.weights.originals.items()
            if isinstance(tensor, Deferred)
        }

    def tables(self) -> dict[str, torch.Tensor]:
        """The embeddings and heads that will be stored in int8, as they will be."""
        return {
            name: TableWeight(table, torch.float32)
            for name, tensor in self.weights.originals.items()
            if isinstance(tensor, Deferred)
            and isinstance(tensor.origin, str)
            and (table := self.conversion.table(tensor.origin))
        }

    @contextlib.contextmanager
    def journal(
        self, batches: Sequence[Batch], *more: object, more_bytes: int = 0
    ) -> Iterator[Journal]:
        """That of an earlier run, if it had these batches, these settings and the same `more`."""
        conversion, device = self.conversion, str(self.weights.device)
        settings = (self.settings, self.layouts, self.types, device, *more)
        run = _describe_run(conversion.source, batches, *settings)
        with open_journal(conversion.target, run, self.types) as journal:
            needed = conversion.nbytes + sum(
                math.prod(layout.shape)
                * (4 if self.settings.quantization else self.types[name].itemsize)
                for name, layout in self.layouts.items()
                if name not in journal.tensors
            )
            check_space(journal.folder, needed + more_bytes, conversion.target)
            yield journal

    def pruner(
        self,
        batches: Sequence[Batch],
        journal: Journal,
        is_self_written: bool,
        announce: Callable[[str], None],
    ) -> Pruner:
        pruner = Pruner(self.weights, self.layouts, self.settings, batches)
        announce(_estimate(pruner, self.settings.method, is_self_written))
        if journal.tensors:
            done = sum(name in journal.tensors for name in self.layouts)
            announce(f"resuming, with {done} of {len(self.layouts)} layers done")
        return pruner

    def write(self, changed: Tensors, how: str) -> Report:
        """Layers that are not among the `changed` tensors stay dense. `how` is for the card."""
        conversion, weights = self.conversion, self.weights
        for name in self.layouts.keys() - changed.keys():
            conversion.leave_dense(weights.originals[name].stored_names, "got no calibration data")  # type: ignore[attr-defined]
        read = _reader(conversion, weights, self.layouts, changed, self.settings.quantization)
        report = conversion.write(f"pruned to 2:4 by {self.settings.method}, {how}", read=read)
        if left := [tensor.name for tensor in report.tensors if tensor.reason == "not 2:4"]:
            warn(
                f"{len(left)} tensors could not be calibrated and stayed dense, the first {left[0]}"
            )
        return report
