"""The pruned model and the dense one side by side, on however many processes."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from twofour.torch._models.wrappers import has_shards
from twofour.torch._recovery.inputs import rounding_inputs
from twofour.torch._recovery.memory import Arrangement
from twofour.torch._recovery.objective import Objective, recording
from twofour.torch._recovery.shadow import Form, Shadow
from twofour.torch._recovery.start import Start
from twofour.torch._recovery.teacher import Teacher
from twofour.torch._recovery.team import Team
from twofour.torch._running.arithmetic import (
    attention_for,
    fastest_type,
    operations_in,
    products_in,
)
from twofour.torch._running.blocks import call, find_blocks
from twofour.torch._running.weights import Weights, evaluating, replaced_forward

# Of the run. Rounding the inputs is a quarter of a step's time, and its error is small beside
# that of pruning.
_ROUNDS_FROM = 0.9


class _Loss(nn.Module):
    """A module, since DistributedDataParallel follows only what a forward returns."""

    def __init__(self, model: nn.Module, objective: Objective, device: torch.device) -> None:
        super().__init__()
        self.model, self._objective, self._blocks = model, objective, find_blocks(model)
        self._to_device = Weights(nn.Module(), device).to_device

    def forward(self, lesson: Any, of_states: float) -> torch.Tensor:
        batch, wanted, wanted_states = lesson()
        with recording(self.model, self._blocks if of_states else []) as states:
            given = call(self.model, batch, self._to_device)
        if isinstance(batch, Mapping):
            batch = {k: self._to_device(v) for k, v in batch.items() if torch.is_tensor(v)}
        loss = self._objective.of_outputs(given, wanted, batch)
        return loss + of_states * self._objective.of_states(states, wanted_states, batch)


class Student:
    """`model` and `teacher` are its own to change. `forms` name the parameters that train, and
    `rounding` the weights whose inputs will be int8."""

    def __init__(
        self,
        model: nn.Module,
        teacher: Teacher,
        forms: Mapping[str, Form],
        objective: Objective,
        team: Team,
        rounding: Sequence[str] = (),
    ) -> None:
        self.model, self.teacher, self._team, self._rounding = model, teacher, team, rounding
        self._objective, self._dtype = objective, fastest_type(team.device)
        self.shadows = {name: Shadow(model.get_parameter(name), f) for name, f in forms.items()}
        self._loss: Any = _Loss(model, objective, team.device)
        self._trained: Any = self._loss if has_shards(model) else team.replicated(self._loss)

    @contextlib.contextmanager
    def _running(self, batch: Any, rounds: bool) -> Iterator[None]:
        """Around the backward pass too, which may run a block again."""
        with (
            rounding_inputs(self.model, self._rounding if rounds else ()),
            attention_for(batch, self._dtype, self._team.device),
            operations_in(self._dtype),
        ):
            yield

    def _run(self, loss: Any, batch: Any, of_states: float) -> torch.Tensor:
        with products_in(self._dtype, self._team.device):
            with torch.no_grad():
                lesson = self.teacher(batch, of_states > 0)
            return loss(lambda: lesson, of_states)  # type: ignore[no-any-return]

    def loss(self, batch: Any) -> float:
        with self._running(batch, True):
            return self._run(self._loss, batch, 0.0).item()

    def learn(self, batch: Any, weight: float, done: float, is_last: bool) -> torch.Tensor:
        """Gives the loss, and adds to the gradients. With the last batch of a step, the processes
        pool theirs."""
        of_states = self._objective.state_weight(done)
        waits = not is_last and self._trained is not self._loss
        with (
            self._trained.no_sync() if waits else contextlib.nullcontext(),
            self._running(batch, done >= _ROUNDS_FROM),
            torch.enable_grad(),
        ):
            loss = self._run(self._trained, batch, of_states)
            (weight * loss).backward()  # type: ignore[no-untyped-call]
        return loss.detach()


@contextlib.contextmanager
def studying(
    dense: Weights,
    start: Start,
    objective: Objective,
    team: Team,
    arrangement: Arrangement,
    quantize_inputs: bool,
) -> Iterator[Student]:
    teacher = Teacher.of(dense.model, team, arrangement.is_sharded)
    forms = start.forms
    model = dense.independent(start.tensors, forms, team.shard if arrangement.is_sharded else None)
    layers = [name for name, form in forms.items() if form.layout and quantize_inputs]
    with contextlib.ExitStack() as stack:
        stack.enter_context(evaluating(nn.ModuleList([model, teacher.model])))
        for block in find_blocks(model) if arrangement.recomputes else ():
            forward = functools.partial(checkpoint, block.forward, use_reentrant=False)
            stack.enter_context(replaced_forward(block, forward))
        yield Student(model, teacher, forms, objective, team, layers)
