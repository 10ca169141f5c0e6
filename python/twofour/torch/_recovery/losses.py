"""Distillation from the dense model."""

from typing import Any

import torch
from torch.autograd.function import once_differentiable

_CACHED_LOGITS, _DEVICE_LOGITS = 2**18, 2**26  # at a time
_LEAST_LOG = torch.finfo(torch.float32).min


def _mean_over_positions(values: torch.Tensor, mask: torch.Tensor | None) -> torch.Tensor:
    if mask is None or mask.shape != values.shape:
        return values.mean()
    return values.masked_fill(mask == 0, 0.0).sum() / mask.count_nonzero().clamp(min=1)


class _Divergences(torch.autograd.Function):
    """Of each row. A language model's logits are its largest tensor by far, and autograd would make
    a dozen more of that size. The gradient is just the difference of the two distributions."""

    @staticmethod
    def forward(ctx: Any, ours: torch.Tensor, theirs: torch.Tensor, temperature: float) -> Any:
        def logs(logits: torch.Tensor) -> torch.Tensor:  # finite, so that no chance counts as zero
            return (logits.float() / temperature).log_softmax(1).clamp_(min=_LEAST_LOG)

        divergences, gradient = (
            ours.new_empty(len(ours), dtype=torch.float32),
            ours.new_empty(ours.shape),
        )
        rows = max(1, (_CACHED_LOGITS if ours.is_cpu else _DEVICE_LOGITS) // ours.shape[1])
        for start in range(0, len(ours), rows):
            part = slice(start, start + rows)
            given, wanted = logs(ours[part]), logs(theirs[part])
            chances = wanted.exp()
            divergences[part] = wanted.sub_(given).mul_(chances).sum(1)
            gradient[part] = given.exp_().sub_(chances)
        ctx.save_for_backward(gradient)
        ctx.temperature = temperature
        return temperature**2 * divergences

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: torch.Tensor) -> Any:
        [gradient] = ctx.saved_tensors
        return gradient * (ctx.temperature * weights[:, None]).to(gradient.dtype), None, None


def divergence(
    ours: torch.Tensor, theirs: torch.Tensor, temperature: float, mask: torch.Tensor | None = None
) -> torch.Tensor:
    """Kullback and Leibler's, of logits along the last axis."""
    rows = (logits.reshape(-1, ours.shape[-1]) for logits in (ours, theirs.detach()))
    divergences = _Divergences.apply(*rows, temperature)
    return _mean_over_positions(divergences.view(ours.shape[:-1]), mask)


def distillation_loss(
    student: Any, teacher: Any, *, temperature: float = 2.0, mask: torch.Tensor | None = None
) -> torch.Tensor:
    """How far the pruned model's output is from the dense one's; no gradient reaches the teacher.

    Each is a tensor of logits, or a transformers output. Logits count by their KL divergence, and
    `hidden_states`, if both have them, by their mean relative squared error. `mask` is the
    attention mask, so that padding does not count.
    """
    if temperature <= 0:
        raise ValueError(f"the temperature is {temperature}, but must be positive")
    terms = []
    ours, theirs = (
        x if isinstance(x, torch.Tensor) else getattr(x, "logits", None) for x in (student, teacher)
    )
    if ours is not None and theirs is not None:
        if ours.shape != theirs.shape:
            raise ValueError(f"the logits are {list(ours.shape)} and {list(theirs.shape)}")
        terms.append(divergence(ours, theirs, temperature, mask))
    layers: list[Any] = [getattr(x, "hidden_states", None) for x in (student, teacher)]
    if all(layers):
        for state, target in zip(*layers, strict=True):
            target = target.detach().float()
            error = (state - target).square().sum(-1) / (target.square().sum(-1) + 1e-12)
            terms.append(_mean_over_positions(error, mask) / len(layers[0]))
    if not terms:
        raise ValueError("the outputs have neither logits nor hidden_states to compare")
    return torch.stack(terms).sum()
