"""Turns the layers of a live model sparse."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import nn

from twofour import _matrix
from twofour._base.arrays import Array, checked, on_host
from twofour._base.quantization import Quantization
from twofour._base.table import Table
from twofour.checkpoint._convert import find_method
from twofour.checkpoint._roles import last_norm
from twofour.checkpoint._tensors import about
from twofour.torch._layers.linear import install
from twofour.torch._layers.packed import PackedWeight, frozen
from twofour.torch._layers.pattern import release_mask
from twofour.torch._layers.sparse_weight import SparseWeight
from twofour.torch._layers.table_weight import TableWeight
from twofour.torch._models.adopt import adopt
from twofour.torch._models.choice import (
    choose_parameters,
    float_sparse_parameters,
    owners,
    table_parameters,
)
from twofour.torch._models.wrappers import check_whole

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def _on_host(parameter: torch.Tensor) -> Array:
    return checked(on_host(parameter), "it")


def quantized_tables(model: nn.Module, exclude: Sequence[str]) -> dict[torch.Tensor, PackedWeight]:
    places, tables = owners(model), dict[torch.Tensor, PackedWeight]()
    named = dict(model.named_parameters())
    shapes = {name: parameter.shape for name, parameter in named.items()}
    for parameter in table_parameters(model, exclude):
        with about(name := next(iter(places[parameter]))):
            norm = [_on_host(named[key]) for key in last_norm(shapes, name)]
            tables[parameter] = TableWeight(Table.of(_on_host(parameter), norm), parameter.dtype)
    return tables


def replace_parameters(model: nn.Module, weights: Mapping[torch.Tensor, PackedWeight]) -> None:
    places = owners(model)
    for parameter, weight in weights.items():
        shared = frozen(weight.to(parameter.device))
        for module, attribute in places[parameter].values():
            release_mask(module, attribute)
            install(module, attribute, shared)
    adopt(model)


def convert(
    model: ModuleT,
    *,
    prune: str | None = None,
    quantize: str | None = None,
    group_size: int | None = None,
    quantize_embeddings: bool = True,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
) -> ModuleT:
    """Moves linear layers and convolutions onto the 2:4 kernels, in place, and returns the model.

    By default it takes the layers that are 2:4 already and changes no weight; with
    ``prune="magnitude"`` it prunes them first. Output heads, routers and weights tied to an
    embedding stay dense. `quantize`, "int8" or "int4", rounds the sparse layers to nearest, those
    converted earlier too, and the vocabulary's embeddings and heads to dense int8 unless
    `quantize_embeddings` is false. If it raises, the model is as it was.
    """
    check_whole(model)
    method = find_method(prune) if prune is not None else None
    quantization = Quantization.named(quantize, group_size)
    parameters = owners(model)

    def stored(weights: Any) -> _matrix.SparseMatrix:
        matrix = _matrix.compress(method(weights) if method else weights)
        return _matrix.quantize(matrix, *quantization) if quantization else matrix

    converted: dict[torch.Tensor, PackedWeight] = {}
    for parameter, layout in choose_parameters(model, include, exclude).items():
        with about(next(iter(parameters[parameter]))):
            stack = layout.to_stack(_on_host(parameter))
            if method is not None or _matrix.is_sparse(stack):
                converted[parameter] = SparseWeight(map(stored, stack), layout, parameter.dtype)

    if not converted and not any(isinstance(parameter, SparseWeight) for parameter in parameters):
        advice = "`include` chooses others" if method else 'pass prune="magnitude" to prune them'
        raise ValueError(
            f"the model has no {'linear' if method else '2:4'} layer to convert: {advice}"
        )
    if quantization:
        for name, weight in float_sparse_parameters(model, include, exclude).items():
            with about(name):
                matrices = [_matrix.quantize(one, *quantization) for one in weight.matrices]
            converted[weight] = weight.replaced(matrices=matrices)
        if quantize_embeddings:
            converted = quantized_tables(model, exclude) | converted
    replace_parameters(model, converted)
    return model
