"""What it means for each kind of model to give the dense one's results. A new kind is a row of
_LOSSES."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from twofour.torch._data.tasks import Task, task_of
from twofour.torch._models.wrappers import is_transformers_model
from twofour.torch._pruning.reconstruct import StateLoss
from twofour.torch._recovery.losses import divergence
from twofour.torch._running.blocks import first_tensor
from twofour.torch._scoring.measures import vectors_of

Mask = torch.Tensor | None
States = list[tuple[torch.Tensor, bool]]  # each block's output, and whether it is a decoder's

_SOFTENED = 2.0  # a classifier is so sure that, at temperature 1, most inputs would teach nothing
# The blocks' outputs tell each layer far more than the model's does, but bind it to the dense
# model's way of getting there. So they count less and less, until this share of the run.
_STATES_END, _STATES_WEIGHT = 0.8, 10
# A few numbers for a whole sample tell so little that the blocks' outputs count to the end.
_TERSE_TASKS, _TERSE_STATES_WEIGHT = (Task.CLASSIFY, Task.RANK), 30


@contextlib.contextmanager
def recording(model: nn.Module, blocks: Sequence[nn.Module]) -> Iterator[States]:
    states: States = []
    decoding = {m for name, m in model.named_modules() if "decoder" in name.split(".")}

    def record(block: nn.Module, _: Any, result: Any) -> None:
        if (state := first_tensor(result)) is not None:
            states.append((state, block in decoding))

    with contextlib.ExitStack() as stack:
        for block in blocks:
            stack.enter_context(block.register_forward_hook(record))
        yield states


def _relative_error(ours: torch.Tensor, theirs: torch.Tensor) -> torch.Tensor:
    theirs = theirs.float()
    return (ours - theirs).square().mean() / (theirs.square().mean() + 1e-20)


def _tokens(_: "Objective", ours: Any, theirs: Any, mask: Mask) -> torch.Tensor:
    return divergence(ours.logits, theirs.logits, 1.0, mask)


def _classes(objective: "Objective", ours: Any, theirs: Any, mask: Mask) -> torch.Tensor:
    def choices(logits: torch.Tensor) -> torch.Tensor:
        if objective.is_multi_label:  # each label is a choice between itself and nothing
            return functional.pad(logits[..., None], (0, 1))
        return logits.movedim(1, -1) if logits.ndim == 4 else logits

    loss = divergence(choices(ours.logits), choices(theirs.logits), _SOFTENED, mask)
    if getattr(theirs, "pred_boxes", None) is not None:
        loss = loss + _relative_error(ours.pred_boxes, theirs.pred_boxes)
    return loss


def _spans(_: "Objective", ours: Any, theirs: Any, mask: Mask) -> torch.Tensor:
    def ends(result: Any) -> torch.Tensor:
        logits = torch.stack([result.start_logits, result.end_logits])
        return logits if mask is None else logits.masked_fill(mask == 0, -torch.inf)

    return divergence(ends(ours), ends(theirs), _SOFTENED)


def _scores(_: "Objective", ours: Any, theirs: Any, __: Mask) -> torch.Tensor:
    return _relative_error(ours.logits, theirs.logits)


def _vectors(objective: "Objective", ours: Any, theirs: Any, mask: Mask) -> torch.Tensor:
    """For vectors of one length it is 1 - cosine, but a search by dot product needs lengths too."""
    given, wanted = (vectors_of(result, objective.pooling, mask) for result in (ours, theirs))
    return ((given - wanted).square().sum(1) / (2 * wanted.square().sum(1) + 1e-20)).mean()


def _real(state: torch.Tensor, mask: Mask) -> torch.Tensor:
    return state[mask != 0] if mask is not None and mask.shape == state.shape[:-1] else state


def _anything(_: "Objective", ours: Any, theirs: Any, mask: Mask) -> torch.Tensor:
    errors = [
        _relative_error(_real(given, mask), _real(wanted, mask))
        for given, wanted in zip(tree_leaves(ours), tree_leaves(theirs), strict=True)
        if torch.is_tensor(wanted) and wanted.is_floating_point()
    ]
    if not errors:
        raise ValueError("the model gives no floating-point tensor to compare with the dense one's")
    return torch.stack(errors).mean()


_LOSSES: dict[Task | None, Callable[["Objective", Any, Any, Mask], torch.Tensor]] = {
    Task.CONTINUE_TEXT: _tokens,
    Task.TRANSDUCE: _tokens,
    Task.FILL_MASK: _tokens,
    Task.CLASSIFY: _classes,
    Task.TAG: _classes,
    Task.RANK: _scores,
    Task.ANSWER: _spans,
    Task.EMBED: _vectors,
    None: _anything,
}


class Objective:
    """Each loss is a mean over the real positions of one batch."""

    def __init__(self, dense: Any, pooling: str) -> None:
        config = dense.config if is_transformers_model(dense) else None
        self._task = config and task_of(dense)
        self._loss, self.pooling = _LOSSES[self._task], pooling
        self._has_decoder = getattr(config, "is_encoder_decoder", False)
        self.is_multi_label = getattr(config, "problem_type", "") == "multi_label_classification"

    def state_weight(self, done: float) -> float:
        if self._task in _TERSE_TASKS:
            return _TERSE_STATES_WEIGHT
        return _STATES_WEIGHT * max(0.0, 1 - done / _STATES_END)

    def _mask(self, batch: Any, is_decoders: bool) -> Mask:
        name = "decoder_attention_mask" if is_decoders and self._has_decoder else "attention_mask"
        return batch.get(name) if isinstance(batch, Mapping) else None

    def of_outputs(self, ours: Any, theirs: Any, batch: Any) -> torch.Tensor:
        is_decoders = self._loss in (_tokens, _vectors)
        return self._loss(self, ours, theirs, self._mask(batch, is_decoders))

    def of_states(self, ours: States, theirs: States, batch: Any) -> torch.Tensor | float:
        errors = []
        for (given, is_decoders), (wanted, _) in zip(ours, theirs, strict=False):
            if given.shape == wanted.shape:  # unless a router has sent other tokens this way
                mask = self._mask(batch, is_decoders)
                loss = StateLoss([_real(wanted, mask).float()], 1 if wanted.ndim == 4 else -1)
                errors.append(loss(_real(given, mask), 0))
        return torch.stack(errors).mean() if errors else 0.0
