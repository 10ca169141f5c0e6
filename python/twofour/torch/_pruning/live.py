"""Calibrated pruning of a model in memory."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from twofour._base.arrays import as_array
from twofour._base.quantization import Quantization
from twofour._matrix import compress, quantize_with
from twofour.checkpoint._manifest import Layout, scales_name
from twofour.torch._data.batches import Batch, stand_ins, token_batches
from twofour.torch._data.padding import all_without_padding
from twofour.torch._data.tasks import is_causal
from twofour.torch._layers.packed import FLOATS, PackedWeight
from twofour.torch._layers.sparse_weight import SparseWeight
from twofour.torch._models.choice import choose_parameters
from twofour.torch._models.convert import quantized_tables, replace_parameters
from twofour.torch._models.wrappers import check_whole
from twofour.torch._pruning.pruner import EPOCHS, Pruner, Settings
from twofour.torch._running.arithmetic import find_device
from twofour.torch._running.self_written import write_text
from twofour.torch._running.weights import Progress, Tensors, Weights

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class InMemory:
    def __init__(self, originals: Tensors) -> None:
        self._originals = originals
        self.tensors: dict[str, torch.Tensor] = {}

    def stored_type(self, name: str) -> torch.dtype:
        return self._originals[name].dtype

    def add(self, tensors: Tensors) -> None:
        self.tensors.update(tensors)

    def _take_quantized(
        self, name: str, layout: Layout, quantization: Quantization
    ) -> SparseWeight:
        stack, scales = (as_array(self.tensors.pop(n), n) for n in (name, scales_name(name)))
        pairs = zip(layout.to_stack(stack), scales, strict=True)
        matrices = (quantize_with(*pair, quantization) for pair in pairs)
        return SparseWeight(matrices, layout, self.stored_type(name))

    def apply(
        self,
        model: nn.Module,
        layouts: Mapping[str, Layout],
        quantization: Quantization | None,
        tables: Mapping[torch.Tensor, PackedWeight],
    ) -> None:
        """Gives the model the results. Quantized layers and compressed ones end compressed."""
        converted = dict(tables)
        for name in layouts.keys() & self.tensors.keys():
            original, layout = self._originals[name], layouts[name]
            if quantization:
                converted[original] = self._take_quantized(name, layout, quantization)
            elif isinstance(original, SparseWeight):
                stack = layout.to_stack(self.tensors.pop(name).to(original.dtype))
                converted[original] = SparseWeight(map(compress, stack), layout, original.dtype)
        with torch.no_grad():
            for name, tensor in self.tensors.items():
                self._originals[name].data.copy_(tensor)
        if converted:
            replace_parameters(model, converted)


def stand_ins_for_own_text(model: Any) -> list[Batch]:
    if not is_causal(model):
        raise ValueError(
            "only a causal language model can write its own data: pass batches of this model's "
            "inputs"
        )
    return stand_ins(model)


def _self_written(
    weights: Weights, like: list[Batch], seed: int, progress: Progress | None
) -> list[Batch]:
    samples, context = torch.cat([batch["input_ids"] for batch in like]).shape
    tokens = write_text(weights.model, weights.device, samples, context, seed, progress)
    return token_batches([{"input_ids": row} for row in tokens])


def check_batches(batches: object) -> None:
    if isinstance(batches, torch.Tensor | str) or hasattr(batches, "keys"):
        raise TypeError(f"batches is one {type(batches).__name__}; pass a list of batches")


def choose_layers(
    model: nn.Module, include: Sequence[str], exclude: Sequence[str], is_quantized: bool
) -> dict[torch.Tensor, Layout]:
    check_whole(model)
    if not (chosen := choose_parameters(model, include, exclude)):
        raise ValueError("the model has no dense layer to prune: `include` chooses others")
    if is_quantized and not all(p.is_cpu and p.dtype in FLOATS for p in chosen):
        raise ValueError(
            "a model is quantized on the CPU, in float32, float16 or bfloat16: move the model "
            "there, and pass `device` to calibrate elsewhere"
        )
    return chosen


def prune(
    model: ModuleT,
    batches: Iterable[Any] | None = None,
    *,
    method: str = "reconstruct",
    epochs: int = EPOCHS,
    permute: bool = False,
    quantize: str | None = None,
    group_size: int | None = None,
    quantize_embeddings: bool = True,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    device: str | torch.device | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> ModuleT:
    """Prunes a model's linear layers and convolutions to 2:4, in place, and returns it.

    The weights stay dense tensors with zeros: go on with `hold_masks` or `convert`. A batch is a
    mapping of keyword arguments, a tuple of positional ones, or the model's one argument; without
    `batches`, a causal language model writes its own. One block at a time is worked on, in float32
    on `device`, by default the model's. Positions that an attention mask hides do not count, and a
    layer that gets no data stays dense. If it raises, the model is as it was.

    With `quantize`, "int8" or "int4", rounding and pruning errors are made up for together. The
    layers then come back converted, as by `convert`, since a dense tensor cannot hold codes.
    """
    quantization = Quantization.named(quantize, group_size)
    settings = Settings(method, epochs, permute, seed, quantization)
    chosen = choose_layers(model, include, exclude, bool(quantization))
    check_batches(batches)
    weights = Weights(model, find_device(device or next(iter(chosen)).device))
    layouts = {name: chosen[t] for name, t in weights.originals.items() if t in chosen}
    results = InMemory(weights.originals)
    data = None if batches is None else all_without_padding(model, batches)
    if data == []:
        raise ValueError("too little calibration: there are no batches")
    tables = quantized_tables(model, exclude) if quantization and quantize_embeddings else {}
    like = data or stand_ins_for_own_text(model)
    pruner = Pruner(weights, layouts, settings, like)
    pruner.run(data or _self_written(weights, like, seed, progress), results, progress)
    results.apply(model, layouts, quantization, tables)
    return model
