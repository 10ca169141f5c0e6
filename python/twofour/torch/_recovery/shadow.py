"""What training really changes: a dense float32 copy of a parameter, of which the model sees only
what a checkpoint can store. The gradient of what it sees counts as the copy's own, so a pruned
weight that is missed grows until it takes a kept one's place (SR-STE, arXiv 2102.04010)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional

from twofour._base.quantization import Quantization
from twofour.checkpoint._manifest import Layout
from twofour.torch._layers.pattern import keep_two
from twofour.torch._pruning.rounding import library_scales, to_nearest
from twofour.torch._recovery.rows import Rows

_CHOICE_STEPS = 4  # between one choice of the mask and the next
_SETTLED = 0.8  # of the run, after which the masks stay
# Of a pruned weight, in each step. Nothing else holds it back, so with much less it drifts up to
# the kept ones in a long run, and each swap of the two is a jolt to the model.
_DECAY = 0.004
_REMEMBERED_STEPS = 30  # of the gradient's size


@dataclass(frozen=True)
class Form:
    """How a parameter will be stored."""

    dtype: torch.dtype
    layout: Layout | None = None  # none for a norm or bias
    is_sparse: bool = True
    quantization: Quantization | None = None
    scales: torch.Tensor | None = None  # without them, they follow the weights


def _groups(stack: torch.Tensor, quantization: Quantization) -> torch.Tensor:
    span = quantization.span(stack.shape[2])
    return torch.unflatten(functional.pad(stack, (0, -stack.shape[2] % span)), 2, (-1, span))


def group_scales(stack: torch.Tensor, quantization: Quantization) -> torch.Tensor:
    return library_scales(_groups(stack, quantization), 3, quantization)


class Shadow:
    def __init__(self, parameter: Any, form: Form) -> None:
        self.parameter, self.form, self.rows = parameter, form, Rows(parameter, form.layout)
        self.weights = self.rows.of(parameter).clone()
        self.kept = keep_two(self.weights.abs()) if form.layout and form.is_sparse else None
        self.column_squares = torch.zeros_like(self.rows.column_sums(self.weights))
        self._scales = form.scales
        if form.scales is not None:
            self._scales = self.rows.take(form.scales).to(self.weights.device)

    def observe(self, gradient: torch.Tensor, step: int) -> None:
        squares = self.rows.column_sums(gradient.square())
        self.column_squares.lerp_(squares, 1 / min(step + 1, _REMEMBERED_STEPS))

    def input_sizes(self) -> torch.Tensor:
        """Relative to each other. A column's gradient is in proportion to its input, so they are
        known without a hook on the layer."""
        squares = self.column_squares
        return (squares / (squares.mean(2, keepdim=True) + 1e-30) + 0.01).sqrt()

    def settle(self, step: int, done: float) -> None:
        """After a step, pruned weights decay, and each four keep the best two."""
        if self.kept is None or done >= _SETTLED or (step + 1) % _CHOICE_STEPS:
            return
        pruned = (~self.kept).view(torch.uint8)
        self.weights.addcmul_(self.weights, pruned, value=-_CHOICE_STEPS * _DECAY)
        self.kept.copy_(keep_two(self.weights.abs() * self.input_sizes()))

    def _rounded(self, weights: torch.Tensor, quantization: Quantization) -> torch.Tensor:
        scales = group_scales(weights, quantization) if self._scales is None else self._scales
        groups = to_nearest(scales[..., None], quantization.bits, _groups(weights, quantization))
        return groups.flatten(2)[..., : weights.shape[2]]

    def visible(self, weights: torch.Tensor | None = None) -> torch.Tensor:
        """What could be stored of its own weights, or of these."""
        weights = self.weights if weights is None else weights
        if self.kept is not None:  # on a CPU, `where` would take a branch for each weight
            weights = weights * self.kept.view(torch.uint8)
        if self.form.quantization:
            return self._rounded(weights, self.form.quantization).contiguous()
        return weights.to(self.form.dtype).float()

    def show(self, part: torch.Tensor | None = None) -> None:
        """Gives the model what it may see, or `part`."""
        with torch.no_grad():
            self.parameter.copy_(self.rows.as_parameter(self.visible() if part is None else part))

    def state(self) -> dict[str, torch.Tensor]:
        """Views, to save or to fill."""
        parts = {"weights": self.weights, "kept": self.kept}
        whole = {name: self.rows.whole(part) for name, part in parts.items() if part is not None}
        return whole | {"column_squares": self.rows.whole_columns(self.column_squares)}
