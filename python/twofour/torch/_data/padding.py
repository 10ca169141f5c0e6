"""Takes the padding out of a user's batches, so that no statistic or loss sees it."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import nn

from twofour.torch._data.tokens import IGNORED


def _named(model: nn.Module, batch: Any) -> Mapping[str, Any]:
    if not isinstance(batch, tuple | list):
        return batch if isinstance(batch, Mapping) else {}
    parameters = list(inspect.signature(type(model).forward).parameters.values())[1:]
    names = [one.name for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD]
    return dict(zip(names, batch, strict=False))


def _masks(model: nn.Module, batch: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """For each of the batch's tensors that has positions, which of them are real."""
    has_decoder = getattr(getattr(model, "config", None), "is_encoder_decoder", False)
    ours, theirs = batch.get("attention_mask"), batch.get("decoder_attention_mask")
    if (
        has_decoder
        and theirs is None
        and torch.is_tensor(labels := batch.get("labels"))
        and labels.ndim == 2
    ):
        theirs = (labels != IGNORED).flip(1).cumsum(1).flip(1)
    masks = {}
    for name, tensor in batch.items():
        mask = theirs if name.startswith("decoder_") or (has_decoder and name == "labels") else ours
        if torch.is_tensor(mask) and torch.is_tensor(tensor) and tensor.shape[:2] == mask.shape:
            masks[name] = mask != 0
    return masks


def without_padding(model: nn.Module, batch: Any) -> list[Any]:
    """A batch for each length of sequence."""
    named = _named(model, batch)
    masks = _masks(model, named)
    if all(mask.all() for mask in masks.values()):
        return [batch]
    lengths = torch.stack([mask.sum(1) for mask in masks.values()], 1)

    def cut(name: str, value: Any, rows: torch.Tensor) -> Any:
        if name in masks:
            return value[rows][masks[name][rows]].unflatten(0, (int(rows.sum()), -1))
        has_rows = torch.is_tensor(value) and value.shape[:1] == rows.shape
        return value[rows] if has_rows else value

    alike = [(lengths == one).all(1) for one in torch.unique(lengths, dim=0) if one.all()]
    return [{name: cut(name, value, rows) for name, value in named.items()} for rows in alike]


def all_without_padding(model: nn.Module, batches: Iterable[Any]) -> list[Any]:
    return [part for batch in batches for part in without_padding(model, batch)]
