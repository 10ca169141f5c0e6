"""Training with a 2:4 mask held.

The pruned weights are real zeros in ordinary parameters. So a state dict is that of a plain model,
carries the masks as its zeros, and loads anywhere.
"""

import weakref
from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from twofour.checkpoint._manifest import Layout
from twofour.torch._layers.pattern import HELD_MASKS, keep_two, release_mask
from twofour.torch._models.choice import choose_parameters, owners

ModuleT = TypeVar("ModuleT", bound=nn.Module)
_HELD: "weakref.WeakSet[_Mask]" = weakref.WeakSet()
_step_hooks: list[Any] = []


def _pruned_places(saliency: torch.Tensor, layout: Layout) -> torch.Tensor:
    places: torch.Tensor = layout.from_stack(~keep_two(layout.to_stack(saliency)))
    return places.contiguous()


def is_2_4(weight: torch.Tensor, layout: Layout) -> bool:
    return not weight.detach()[_pruned_places((weight != 0).float(), layout)].any()


class _Mask:
    """Holds one parameter. The mask is a buffer of its module, so that it moves with the module
    and DistributedDataParallel gives every rank the same one."""

    def __init__(self, module: nn.Module, name: str, layout: Layout) -> None:
        self._buffers, self._parameters = module._buffers, module._parameters
        self.name, self.layout = name, layout
        self.parameter: Any = self._parameters[name]
        module.register_buffer(self._key, self._from_zeros(0.0), persistent=False)
        self._attach()

    @property
    def _key(self) -> str:
        return f"{self.name}_pruned"

    @property
    def pruned(self) -> torch.Tensor:
        return self._buffers[self._key]  # type: ignore[return-value]

    def _from_zeros(self, preference: Any) -> torch.Tensor:
        return _pruned_places(2.0 * (self.parameter != 0) + preference, self.layout)

    def _attach(self) -> None:
        mask = weakref.ref(self)

        def hide_pruned(gradient: torch.Tensor) -> torch.Tensor:
            return gradient if (held := mask()) is None else gradient.masked_fill(held.pruned, 0.0)

        # A frozen parameter takes no hook, but keeps one for when it is trained.
        is_trained = self.parameter.requires_grad
        self._hook = self.parameter.requires_grad_(True).register_hook(hide_pruned)
        self.parameter.requires_grad_(is_trained)
        _HELD.add(self)
        if not _step_hooks:
            _step_hooks.append(register_optimizer_step_post_hook(_restore_zeros))

    def follow_loaded_weights(self) -> None:
        self._hook.remove()
        self.parameter = self._parameters[self.name]
        self._buffers[self._key] = self._from_zeros(~self.pruned.to(self.parameter.device))
        self._attach()

    def release(self) -> None:
        self._hook.remove()
        _HELD.discard(self)
        del self._buffers[self._key]

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_hook"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._attach()  # a copy of a parameter has no hooks


def _restore_zeros(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """A zero gradient is not enough for momentum from before, or for Muon, which mixes entries."""
    stepped = {id(p) for group in optimizer.param_groups for p in group["params"]}
    for mask in list(_HELD):
        if id(mask.parameter) in stepped:
            mask.parameter.data.masked_fill_(mask.pruned, 0.0)


def _before_loading(module: nn.Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
    errors: list[str] = rest[-1]
    for name, mask in getattr(module, HELD_MASKS).items():
        weight = state.get(prefix + name)
        fits = weight is not None and weight.shape == mask.layout.shape
        if fits and not is_2_4(weight, mask.layout):  # type: ignore[arg-type]
            errors.append(f"{prefix}{name} is not 2:4, but its mask is held: release_masks first")
            state[prefix + name] = mask.parameter


def _after_loading(module: nn.Module, _: Any) -> None:
    for mask in getattr(module, HELD_MASKS).values():
        mask.follow_loaded_weights()


def hold_masks(
    model: ModuleT, *, include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> ModuleT:
    """Keeps the zeros of a model's 2:4 layers at zero while it trains, and returns the model.

    It works under any optimizer, and the masks follow the weights that `load_state_dict` brings.
    To resume, load the saved weights into the model and hold its masks again.
    """
    chosen = choose_parameters(model, include, exclude)
    layouts = {weight: layout for weight, layout in chosen.items() if is_2_4(weight, layout)}
    if not layouts:
        raise ValueError(
            "the model has no trainable 2:4 layer: prune it with twofour.torch.prune, or load "
            "it with trainable=True"
        )
    places = owners(model)
    for weight, layout in layouts.items():
        module, name = next(iter(places[weight].values()))
        if not hasattr(module, HELD_MASKS):
            module.__dict__[HELD_MASKS] = {}
            module.register_load_state_dict_pre_hook(_before_loading)  # type: ignore[no-untyped-call]
            module.register_load_state_dict_post_hook(_after_loading)  # type: ignore[no-untyped-call]
        masks = getattr(module, HELD_MASKS)
        if name not in masks:
            masks[name] = _Mask(module, name, layout)
    return model


def mask_buffers(model: nn.Module) -> set[torch.Tensor]:
    """What `hold_masks` has added to a model's own tensors."""
    held = (getattr(module, HELD_MASKS, {}) for module in model.modules())
    return {mask.pruned for masks in held for mask in masks.values()}


def release_masks(model: ModuleT) -> ModuleT:
    """Lets all weights train again. `convert` needs no such call."""
    for module in model.modules():
        for name in list(getattr(module, HELD_MASKS, ())):
            release_mask(module, name)
    return model
