"""Spends a budget on training, and keeps the model that did best on held-out data."""

import contextlib
import dataclasses
import itertools
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from twofour._base.text import duration
from twofour.torch._data.corpus import Corpus, Stream
from twofour.torch._recovery.budget import Budget
from twofour.torch._recovery.curve import Check
from twofour.torch._recovery.descent import Descent
from twofour.torch._recovery.plan import TRIAL_BATCHES, Plan, Trial, reach
from twofour.torch._recovery.snapshots import Snapshots
from twofour.torch._recovery.student import Student
from twofour.torch._recovery.team import Team
from twofour.torch._running.arithmetic import small_operations
from twofour.torch._running.blocks import main_input
from twofour.torch._running.heap import keeping_freed_memory, trimming
from twofour.torch._running.weights import Progress
from twofour.torch._warnings import warn

SNAPSHOT_SECONDS = 240
# oneDNN keeps a kernel for each new shape of batch, and those cut the heap into ever more holes.
_SECONDS_BETWEEN_TRIMS = 30
_CHECKS = 10  # in a run, after the one at its start
_TOKENS_IN_A_SAMPLE = 128  # what an image or a clip is worth
_IMAGES_REACH = 0.3  # a step sees only a few images, so its gradient is mostly noise
_TRAINING_COST = 2.2  # of a batch, over that of running both models on it


def _main_input(batch: Any) -> torch.Tensor:
    if (first := main_input(batch)) is None:
        raise ValueError("a batch has no tensor in it")
    return first


def _is_text(batch: Any) -> bool:
    return not _main_input(batch).is_floating_point()


def size_of(batch: Any) -> int:
    """In tokens, or else in samples."""
    if not _is_text(batch):
        return len(_main_input(batch))
    mask = batch.get("attention_mask") if isinstance(batch, Mapping) else None
    return _main_input(batch).numel() if mask is None else int(mask.count_nonzero())


def _nothing(*_: Any) -> None:
    pass


@dataclass(frozen=True)
class Watcher:
    progress: Progress = _nothing
    on_check: Callable[[list[Check]], None] = _nothing
    announce: Callable[[str], None] = _nothing


@dataclass
class _Position:
    plan: Plan
    curve: list[Check]
    step: int = 0
    batches: int = 0  # taken from the stream
    count: int = 0
    seconds: float = 0.0
    checks: int = 0  # of the _CHECKS, those that are past


class _Learnt(NamedTuple):
    batches: int  # of all processes
    size: int  # of this process's
    loss: torch.Tensor | float  # of those, each times its size


@contextlib.contextmanager
def _noting_ctrl_c() -> Iterator[threading.Event]:
    """Only the first: a second one interrupts as usual."""
    pressed = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield pressed
        return

    def note(*_: Any) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    usual = signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, usual)


class Recovery:
    """With a `folder`, it goes on from the snapshot that it left there."""

    clock = staticmethod(time.monotonic)

    def __init__(
        self, student: Student, corpus: Corpus, budget: Budget, team: Team, folder: Path | None
    ) -> None:
        self._student, self._corpus, self._budget, self._team = student, corpus, budget, team
        self._descent = Descent(student.shadows)
        self._best = {name: s.rows.of(s.parameter).clone() for name, s in student.shadows.items()}
        self._snapshots = Snapshots(folder, team) if folder else None

    def _state(self) -> dict[str, torch.Tensor]:
        shadows = self._student.shadows
        best = {f"{name}/best": shadows[name].rows.whole(t) for name, t in self._best.items()}
        return self._descent.state() | best

    def _held_out_loss(self) -> float:
        checks, team, total = self._corpus.checks, self._team, 0.0
        # All processes make the same number of calls, which a sharded model needs.
        for index in range(team.rank, -(-len(checks) // team.size) * team.size, team.size):
            batch = checks[index % len(checks)]
            total += self._student.loss(batch) * size_of(batch) * (index < len(checks))
        return team.sums(total)[0] / sum(map(size_of, checks))

    def _learn(self, stream: Stream, batches: int, done: float) -> _Learnt | None:
        """Leaves the gradients of at least so many batches, unless the data has run out."""
        team, count, losses = self._team, 0, []
        wanted = -(-batches // team.size) * team.size
        if len(makers := list(itertools.islice(stream, wanted))) < wanted:
            return None
        for index in range(team.rank, wanted, team.size):
            count += (size := size_of(batch := makers[index]()))
            is_last = index + team.size >= wanted
            # The processes' gradients are averaged, and this makes that their sum.
            losses.append(size * self._student.learn(batch, size * team.size, done, is_last))
        return _Learnt(wanted, count, sum(losses))

    def _trial(self, loss: float, stream: Stream, share: float) -> Trial:
        learnt = self._learn(stream, TRIAL_BATCHES, 0.0)
        assert learnt
        [own_loss] = self._team.sums(float(learnt.loss))
        with self._descent.trial() as (slope, show):

            def loss_after(rate: float) -> float:
                show(rate)
                return self._held_out_loss()

            return Trial(share * reach(loss, loss_after), learnt.batches, own_loss, slope)

    def _begin(self) -> _Position:
        start = self.clock()
        if not math.isfinite(loss := self._held_out_loss()):
            raise ValueError("the model's output is NaN or infinite")
        seconds = self._team.sums(self.clock() - start)[0] / self._team.size
        count, stream = self._budget.amount, self._corpus.stream()
        if self._budget.is_time:
            count *= sum(map(size_of, self._corpus.checks)) / (_TRAINING_COST * seconds)
        first = list(itertools.islice(stream, 8))
        batches = count / max(size_of(make()) for make in first)
        example = self._corpus.checks[0]
        tokens = count * (1 if _is_text(example) else _TOKENS_IN_A_SAMPLE)
        weights = sum(s.parameter.numel() for s in self._student.shadows.values() if s.form.layout)
        share = _IMAGES_REACH if _main_input(example).ndim == 4 else 1
        plan = Plan.of(batches, tokens / weights, self._trial(loss, itertools.cycle(first), share))
        seconds = self._team.sums(self.clock() - start)[0] / self._team.size
        return _Position(plan, [Check(0, 0.0, loss)], seconds=seconds)

    def _resume(self) -> _Position | None:
        if not (saved := self._snapshots and self._snapshots.restore(self._state())):
            return None
        for shadow in self._student.shadows.values():
            shadow.show()
        curve = [Check(**check) for check in saved.pop("curve")]
        return _Position(Plan(*saved.pop("plan")), curve, **saved)

    def _step(self, at: _Position, stream: Stream, start: float) -> bool:
        """False, and no step, if the data has run out."""
        team, done = self._team, self._budget.spent(at.count, at.seconds)
        if not (learnt := self._learn(stream, at.plan.batches, done)):
            return False
        taken, count, _ = learnt
        total, seconds = team.sums(count, (self.clock() - start) / team.size)
        at.count, at.batches, at.seconds = at.count + int(total), at.batches + taken, seconds
        with small_operations():
            self._descent.step(
                at.step, at.plan.rate, done, self._budget.spent(at.count, at.seconds)
            )
        at.step += 1
        return True

    def _check(self, at: _Position, watcher: Watcher) -> bool:
        """False if training has gone astray."""
        if at.count == at.curve[-1].count:
            return True
        shadows = self._student.shadows
        for name, shadow in shadows.items():
            shadow.show(shadow.visible(self._descent.averages[name]))
        loss = self._held_out_loss()
        for name, shadow in shadows.items():
            if loss < min(check.loss for check in at.curve):
                self._best[name].copy_(shadow.rows.of(shadow.parameter))
            shadow.show()
        if not math.isfinite(loss):
            warn("recovery stopped, as the model's output became NaN or infinite")
            return False
        at.curve.append(Check(at.count, at.seconds, loss))
        watcher.on_check(at.curve)
        return True

    def _train(self, at: _Position, watcher: Watcher, pressed: threading.Event) -> None:
        rest = itertools.islice(self._corpus.stream(), at.batches, None)
        stream = trimming(rest, _SECONDS_BETWEEN_TRIMS)
        saved = self.clock()
        start = saved - at.seconds
        while (done := self._budget.spent(at.count, at.seconds)) < 1:
            watcher.progress(f"recovering, held-out loss {at.curve[-1].loss:.4g}", done)
            if not self._step(at, stream, start):
                warn(f"the batches ran out at {done:.0%} of the budget")
                break
            if (due := int(self._budget.spent(at.count, at.seconds) * _CHECKS)) > at.checks:
                at.checks = due
                if not self._check(at, watcher):
                    return
            is_late = self.clock() - saved >= SNAPSHOT_SECONDS
            stops, saves = self._team.sums(pressed.is_set(), is_late)
            if self._snapshots and (stops or saves):
                saved = self.clock()
                with small_operations():
                    self._snapshots.add(at.step, self._state(), dataclasses.asdict(at))
            if stops:
                watcher.announce("finishing with the best model so far; Ctrl-C again stops at once")
                break
        self._check(at, watcher)

    def run(self, watcher: Watcher) -> list[Check]:
        """Leaves the best weights in the model: those of the start, if none were better."""
        with small_operations():
            at = self._resume()
        if at:
            watcher.announce(f"resuming recovery, after {duration(at.seconds)} of it")
        at = at or self._begin()
        watcher.on_check(at.curve)
        with _noting_ctrl_c() as pressed, keeping_freed_memory():
            self._train(at, watcher, pressed)
        for name, shadow in self._student.shadows.items():
            shadow.show(self._best[name])
        return at.curve

    def results(self) -> Iterator[tuple[str, torch.Tensor]]:
        """The trained parameters, whole. Every process has to go through them."""
        for name, shadow in self._student.shadows.items():
            tensor = shadow.parameter.detach()
            yield name, (tensor.full_tensor() if hasattr(tensor, "device_mesh") else tensor).cpu()
