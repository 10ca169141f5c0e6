"""Models inside other libraries' wrappers. Files hold the model itself, under its own names."""

import re
from collections.abc import Iterator
from typing import Any

from torch import nn
from torch.nn.parallel import DistributedDataParallel

_INSERTED = re.compile(r"(?<![^.])(?:_orig_mod|base_layer|original_module)\.")


def _is_a(model: nn.Module, package: str, name: str) -> bool:
    """By name, so that the package need not be installed."""
    return any(c.__name__ == name and c.__module__.startswith(package) for c in type(model).__mro__)


def is_transformers_model(model: nn.Module) -> bool:
    return _is_a(model, "transformers", "PreTrainedModel")


def has_adapter(model: nn.Module) -> bool:
    return _is_a(model, "peft", "PeftModel")


def has_shards(model: nn.Module) -> bool:
    return any(hasattr(parameter, "device_mesh") for parameter in model.parameters())


def check_whole(model: nn.Module) -> None:
    if has_shards(model):
        raise ValueError(
            "the model is sharded, so this process has only a part of each weight: save it whole, "
            "as by trainer.save_model, then load that or run `twofour compress` on it"
        )


def is_sentence_model(model: Any) -> bool:
    """One from sentence-transformers, with a transformers model as its first module."""
    is_theirs = type(model).__module__.startswith("sentence_transformers") or _is_a(
        model, "sentence_transformers", "SentenceTransformer"
    )
    return is_theirs and isinstance(model, nn.Sequential) and hasattr(model[0], "auto_model")


def bare(model: Any) -> Any:
    """Without the wrappers that only change how it runs."""
    if isinstance(model, DistributedDataParallel | nn.DataParallel):
        return bare(model.module)
    return bare(model._orig_mod) if _is_a(model, "torch", "OptimizedModule") else model


def from_outside_in(model: Any) -> Iterator[Any]:
    yield model
    if bare(model) is not model:
        yield from from_outside_in(bare(model))
    elif has_adapter(model):
        yield from from_outside_in(model.get_base_model())
    elif is_sentence_model(model):
        yield from from_outside_in(model[0].auto_model)


def plain_name(name: str) -> str:
    """A tensor's name without what torch.compile and PEFT put into it."""
    return _INSERTED.sub("", name)
