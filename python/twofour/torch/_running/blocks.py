"""Finds a model's blocks, and calls a model on a batch."""

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def _is_large(module: nn.Module) -> bool:
    return sum(parameter.ndim >= 2 for parameter in module.parameters()) >= 2


def _members(module: nn.Module) -> list[nn.Module]:
    """The children of a container that could be blocks."""
    if not isinstance(module, nn.ModuleList | nn.Sequential | nn.ModuleDict):
        return []
    callable_children = (c for c in module.children() if type(c).forward is not nn.Module.forward)
    return list(filter(_is_large, callable_children))


def _is_stage(module: nn.Module) -> bool:
    """Whether it repeats a block itself, as the stages of a ResNet do."""
    return any(
        count >= 2
        for name, inner in module.named_modules()
        if "expert" not in name
        for count in Counter(map(type, _members(inner))).values()
    )


def find_blocks(model: nn.Module) -> list[nn.Module]:
    """The innermost repeated parts that have several layers."""

    def search(module: nn.Module) -> Iterator[nn.Module]:
        members = _members(module)
        for child in module.children():
            if child in members and not _is_stage(child):
                yield child
            else:
                yield from search(child)

    return list(dict.fromkeys(search(model)))


def _most_arguments(model: nn.Module) -> int | None:
    kinds = [p.kind for p in inspect.signature(type(model).forward).parameters.values()][1:]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def call(model: nn.Module, batch: Any, convert: Any) -> Any:
    """A mapping gives keyword arguments, a tuple or list positional ones (less any labels that
    the model has no place for), and anything else is the one argument. Each tensor is converted."""
    if isinstance(batch, Mapping):
        return model(**tree_map_only(torch.Tensor, convert, dict(batch)))
    arguments = batch[: _most_arguments(model)] if isinstance(batch, tuple | list) else (batch,)
    return model(*tree_map_only(torch.Tensor, convert, tuple(arguments)))


def main_input(batch: Any) -> torch.Tensor | None:
    """Its token ids, or else its first tensor."""
    named = dict(batch) if isinstance(batch, Mapping) else {}
    tensors = filter(torch.is_tensor, (named.get("input_ids"), *tree_leaves(named or batch)))
    return next(tensors, None)


def first_tensor(structure: Any) -> torch.Tensor | None:
    """The hidden state among a block's arguments or results."""
    tensors = (x for x in tree_leaves(structure) if isinstance(x, torch.Tensor))
    return next((x for x in tensors if x.is_floating_point()), None)


def with_first_tensor(structure: Any, new: torch.Tensor | None) -> Any:
    old = first_tensor(structure)
    return tree_map_only(torch.Tensor, lambda x: new if x is old else x, structure)
