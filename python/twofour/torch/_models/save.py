"""Stores a live model as a twofour checkpoint."""

import copy
import functools
import itertools
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from twofour._base.arrays import on_host
from twofour._matrix import is_sparse
from twofour.checkpoint._card import CARD, add_to_card
from twofour.checkpoint._locate import PathName
from twofour.checkpoint._manifest import ADAPTER, ENTRIES, INDEX, MANIFEST
from twofour.checkpoint._output import CheckpointWriter, write_index
from twofour.checkpoint._staging import check_new, check_space, finish_interrupted, staged
from twofour.checkpoint._tensors import about
from twofour.torch._layers.packed import DenseView, PackedWeight, frozen
from twofour.torch._layers.state import take_weight
from twofour.torch._models.wrappers import (
    bare,
    check_whole,
    has_adapter,
    is_sentence_model,
    is_transformers_model,
    plain_name,
)

_TRAINER_FOLDER = re.compile(r"checkpoint-\d+")


def _given_state(model: nn.Module, given: Mapping[str, Any]) -> dict[str, Any]:
    """With the parts of each compressed weight joined. One that is given dense stays so, unless
    it is 2:4."""
    state = {plain_name(name): tensor for name, tensor in given.items()}
    for own_name, like in model.state_dict(keep_vars=True).items():
        name = plain_name(own_name)
        value = state.get(name)
        if not isinstance(like, PackedWeight) or value is None or isinstance(value, PackedWeight):
            continue
        is_whole = (
            value.shape == like.shape
            and value.is_floating_point()
            and f"{name}_metadata" not in state
        )
        if not is_whole or (like.sparsity and is_sparse(like.sparsity.to_stack(value))):
            with about(name):
                state[name] = take_weight(state, name, like)
    return state


def _distinct_state(model: nn.Module, given: Mapping[str, Any] | None) -> dict[str, torch.Tensor]:
    """The tensors to store, with tied ones once."""
    state = _given_state(model, model.state_dict(keep_vars=True) if given is None else given)
    for name, tensor in state.items():
        if not isinstance(tensor, torch.Tensor) or tensor.is_meta:
            raise ValueError(f"{name} cannot be saved: it is not a tensor with data")
        if isinstance(tensor, DenseView):
            state[name] = tensor.to_dense()
    if not is_transformers_model(model):
        first = {id(tensor): name for name, tensor in reversed(state.items())}
        return {name: tensor for name, tensor in state.items() if first[id(tensor)] == name}
    # It ties again only what it declares.
    for name, source in getattr(model, "all_tied_weights_keys", {}).items():
        a, b = state.get(name), state.get(source)
        if (
            a is not None
            and b is not None
            and (a is b or (given is not None and torch.equal(a, b)))
        ):
            del state[name]
    return state


def _write_configs(model: Any, folder: Path) -> None:
    config = copy.deepcopy(model.config)
    config.architectures, config.dtype = [type(model).__name__], model.dtype
    config.save_pretrained(folder)
    if model.can_generate():
        model.generation_config.to_json_file(folder / "generation_config.json")


def _nbytes(tensor: torch.Tensor) -> int:
    return tensor.stored_bytes if isinstance(tensor, PackedWeight) else tensor.nbytes


def _write_model(
    model: nn.Module, state: Mapping[str, torch.Tensor], folder: Path, output: Path
) -> None:
    """Into `folder`, the stage of `output`."""
    check_space(folder, nbytes := sum(map(_nbytes, state.values())), output)
    if is_transformers_model(model):
        _write_configs(model, folder)
    writer = CheckpointWriter(folder, any(output.glob("twofour[.-][s0]*")))
    for name, tensor in state.items():
        if isinstance(tensor, PackedWeight):
            writer.add(name, tensor.parts(), tensor.sparsity or "", tensor.coding)
        else:
            writer.add(name, [on_host(tensor, name)], "")
    weight_map = writer.finish().weight_map
    if _TRAINER_FOLDER.fullmatch(output.name):
        # Trainer reads a step back only through a file of transformers' own. With this one it gives
        # the shards to load_state_dict, while from_pretrained fails on their shapes.
        write_index(folder, weight_map, nbytes)
    if not (output / CARD).exists():
        add_to_card(folder, "Saved from a model in memory.")


def _write_adapted(model: Any, folder: Path, output: Path) -> None:
    if len(model.peft_config) > 1:
        raise ValueError(
            f"the model has the adapters {', '.join(model.peft_config)}, but a checkpoint holds "
            "one: store them by its save_pretrained, then twofour.save(model.unload(), folder)"
        )
    [config] = model.peft_config.values()
    base = model.get_base_model() if config.is_prompt_learning else copy.deepcopy(model).unload()
    _write_model(base, _distinct_state(base, None), folder, output)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        model.save_pretrained(scratch, save_embedding_layers=False)
        (folder / ADAPTER).mkdir()
        for path in Path(scratch).rglob("adapter_*.*"):
            path.rename(folder / ADAPTER / path.name)


def _write_sentence_model(model: Any, folder: Path) -> None:
    """As sentence-transformers does, which can read its later modules only if they are dense."""
    model = copy.deepcopy(model)
    inner = model[0].auto_model
    inner.save_pretrained = functools.partial(_save_pretrained, inner)
    for module in itertools.chain(*(later.modules() for later in list(model)[1:])):
        for name, parameter in list(module.named_parameters(recurse=False)):
            setattr(module, name, frozen(parameter.to_dense()))
    model.save(str(folder), create_model_card=False)


def save(model: nn.Module, output: PathName) -> None:
    """Writes any module into a new or empty folder, with its converted layers compressed."""
    if not isinstance(model, nn.Module):
        raise TypeError(f"save takes the model first, then the folder; got {type(model).__name__}")
    check_whole(model)
    path, model = Path(output).expanduser(), bare(model)
    check_new(path)
    with staged(path) as folder:
        if has_adapter(model):
            _write_adapted(model, folder, path)
        elif is_sentence_model(model):
            _write_sentence_model(model, folder)
        else:
            _write_model(model, _distinct_state(model, None), folder, path)


def _save_pretrained(
    model: nn.Module,
    save_directory: PathName,
    is_main_process: bool = True,
    state_dict: Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """As transformers' own, it may write beside other files and over an earlier save."""
    for option in ("push_to_hub", "variant"):
        if options.get(option):
            raise ValueError(f"save_pretrained of a 2:4 model does not support {option}")
    if not is_main_process:
        return
    path = Path(save_directory).expanduser()
    if not path.is_dir():
        check_new(path)
    finish_interrupted(path)
    for name in (*ENTRIES[1:], "pytorch_model.bin", "pytorch_model.bin.index.json"):
        if (path / name).exists() and not (name == INDEX and (path / MANIFEST).exists()):
            raise FileExistsError(f"{path} holds a dense model ({name}): choose another folder")
    with staged(path, replaces=path.is_dir()) as folder:
        _write_model(model, _distinct_state(model, state_dict), folder, path)
