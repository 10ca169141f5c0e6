"""Recovery under transformers' Trainer, which brings the data, the optimizer and the processes."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import TrainerCallback

from twofour._base.quantization import NEEDS_QUANTIZED, Quantization
from twofour.torch._data.tokens import IGNORED
from twofour.torch._models.choice import choose_parameters
from twofour.torch._models.masks import is_2_4, release_masks
from twofour.torch._models.wrappers import has_shards
from twofour.torch._recovery import snapshots
from twofour.torch._recovery.inputs import rounding_inputs
from twofour.torch._recovery.objective import Objective, recording
from twofour.torch._recovery.shadow import Form, Shadow
from twofour.torch._recovery.teacher import Teacher
from twofour.torch._recovery.team import joined
from twofour.torch._running.blocks import find_blocks
from twofour.torch._running.weights import replaced_forward
from twofour.torch._warnings import warn

_FOLDER = "twofour-shadows"


class RecoveryCallback(TrainerCallback):
    """Makes Trainer train a 2:4 model against `teacher`, its dense original, with masks that move.

    The model's own loss, where a batch has labels, is added `task_weight` times. With `quantize`
    it trains through that rounding, and `convert` with the same options then loses nothing.
    """

    def __init__(
        self,
        teacher: nn.Module,
        *,
        task_weight: float = 0.0,
        pooling: str = "mean",
        quantize: str | None = None,
        group_size: int | None = None,
        quantize_inputs: bool = False,
    ) -> None:
        self._quantization = Quantization.named(quantize, group_size)
        if quantize_inputs and not self._quantization:
            raise ValueError(NEEDS_QUANTIZED)
        self._dense, self._objective = teacher, Objective(teacher, pooling)
        self._task_weight, self._quantize_inputs = task_weight, quantize_inputs
        self._forms: dict[str, Form] = {}
        self._shadows: dict[str, Shadow] = {}
        self._hooks, self._done = contextlib.ExitStack(), 0.0

    def _choose(self, model: nn.Module) -> None:
        chosen = choose_parameters(release_masks(model), (), ())
        self._forms = {
            name: Form(weight.dtype, chosen[weight], True, self._quantization)
            for name, weight in model.named_parameters()
            if weight in chosen and weight.requires_grad and is_2_4(weight, chosen[weight])
        }
        if not self._forms:
            raise ValueError(
                "the model has no trainable 2:4 layer: prune it with twofour.torch.prune, or load "
                "it with trainable=True"
            )

    def _taught(self, model: nn.Module, forward: Callable[..., Any], **batch: Any) -> Any:
        inputs = {name: value for name, value in batch.items() if name != "num_items_in_batch"}
        weight = self._objective.state_weight(self._done) * model.training
        with torch.no_grad():
            _, wanted, wanted_states = self._teacher(inputs, weight > 0)
        with recording(model, self._blocks if weight else []) as states:
            given = forward(**batch)
        loss = self._objective.of_outputs(given, wanted, inputs)
        loss = loss + weight * self._objective.of_states(states, wanted_states, inputs)
        # Given this count, Trainer adds up the batches' losses instead of averaging them.
        if (items := batch.get("num_items_in_batch")) is not None:
            loss = loss * (batch["labels"] != IGNORED).sum() / items
        if given.get("loss") is not None:
            loss = loss + self._task_weight * given["loss"]
        if "loss" not in given.__dataclass_fields__:  # as for a model without a head
            return {"loss": loss, **given}
        return type(given)(**{**given, "loss": loss})

    def _state(self) -> dict[str, torch.Tensor]:
        shadows = self._shadows.items()
        return {f"{name}/{key}": t for name, one in shadows for key, t in one.state().items()}

    def _folder(self, args: Any, state: Any) -> Path:
        return Path(args.output_dir, f"checkpoint-{state.global_step}", _FOLDER)

    def on_init_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._choose(parts["model"])  # while its parameters are still whole

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        model = parts["model"]
        self._hooks.close()  # of a run that ended in an error
        if not self._forms:
            self._choose(model)
        self._team = self._hooks.enter_context(joined(args.device))
        self._shadows = {n: Shadow(model.get_parameter(n), f) for n, f in self._forms.items()}
        if (folder := self._folder(args, state)).is_dir():
            snapshots.load(folder, self._state(), self._team)
        elif state.global_step:
            warn(f"{folder} is missing, so the pruned weights start again from zero")
        for shadow in self._shadows.values():
            shadow.show()
        self._teacher = Teacher.of(self._dense, self._team, has_shards(model))
        self._teacher.model.eval()
        self._blocks, self._done = find_blocks(model), state.global_step / state.max_steps
        forward = functools.partial(self._taught, model, model.forward)
        functools.update_wrapper(forward, model.forward)  # Trainer reads its signature
        self._hooks.enter_context(replaced_forward(model, forward))
        self._hooks.enter_context(
            rounding_inputs(model, self._forms if self._quantize_inputs else ())
        )

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for shadow in self._shadows.values():
            if (gradient := shadow.parameter.grad) is not None:
                # In float16, a gradient that overflows only has its step left out.
                shadow.observe(shadow.rows.of(gradient).nan_to_num(0, 0, 0), state.global_step)

    def on_optimizer_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for shadow in self._shadows.values():
            shown = shadow.visible().to(shadow.parameter.dtype)
            shadow.weights += shadow.rows.of(shadow.parameter) - shown
            shadow.settle(state.global_step, self._done)
            shadow.show()
        self._done = (state.global_step + 1) / state.max_steps

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        snapshots.save(self._folder(args, state), self._state(), self._team)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._hooks.close()
        self._shadows.clear()
        del self._teacher
