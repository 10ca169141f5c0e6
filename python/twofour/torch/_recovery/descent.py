"""Adam on the shadows, with each weight's step in proportion to what it does to the output."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping

import torch

from twofour.torch._recovery.shadow import Shadow
from twofour.torch._recovery.spectrum import level

_BETAS = 0.8, 0.95
_WARM_UP = 0.03  # of the run
_AVERAGED = 0.05  # of the run
_VECTOR_RATE = 0.1  # of the rate, for norms and biases
_SMALLEST_VECTOR = 0.01  # so that biases of zero move too


def _take_gradient(shadow: Shadow, step: int) -> torch.Tensor:
    parameter = shadow.parameter
    missed = parameter.grad is None  # as an expert may be
    gradient = shadow.rows.of(torch.zeros_like(parameter) if missed else parameter.grad)
    parameter.grad = None
    shadow.observe(gradient, step)
    return gradient


class Descent:
    def __init__(self, shadows: Mapping[str, Shadow]) -> None:
        self.shadows = shadows
        self._moments = {
            name: (torch.zeros_like(shadow.weights), torch.zeros_like(shadow.weights))
            for name, shadow in shadows.items()
        }
        # The weights jitter with the rate. Their recent mean is nearly as good as a run that ended.
        self.averages = {name: shadow.weights.clone() for name, shadow in shadows.items()}
        self._units = {name: shadow.weights[..., :1].clone() for name, shadow in shadows.items()}

    def _step_sizes(self, name: str, step: int) -> torch.Tensor:
        shadow, units = self.shadows[name], self._units[name]
        sizes = shadow.input_sizes()
        if step == 0 and shadow.parameter.ndim == 1:
            mean = shadow.rows.column_sums(shadow.weights.abs()) / shadow.parameter.numel()
            units.copy_(_VECTOR_RATE * mean.clamp(min=_SMALLEST_VECTOR))
        elif step == 0:
            kept = (shadow.weights != 0).sum(2, keepdim=True).clamp(min=1)
            units.copy_((shadow.weights * sizes).abs().sum(2, keepdim=True) / kept)
        return units / sizes

    @contextlib.contextmanager
    def trial(self) -> Iterator[tuple[float, Callable[[float], None]]]:
        """A first step that leaves no trace, and uses up the parameters' gradients. Gives their
        slope along it, and what shows the model its layers after it, unrounded, at some rate."""
        layers, slope = {}, 0.0
        for name, shadow in self.shadows.items():
            gradient = _take_gradient(shadow, 0)
            if shadow.form.layout:
                layers[shadow] = change = self._moments[name][0]  # which is not yet in use
                level(torch.sign(gradient, out=change), shadow.rows)
                change.mul_(self._step_sizes(name, 0)).mul_(shadow.weights != 0)
                slope += shadow.rows.total(gradient * change)

        def show(rate: float) -> None:
            for shadow, change in layers.items():
                shadow.show(shadow.visible().sub(change, alpha=rate))

        yield slope, show
        for shadow, change in layers.items():
            change.zero_()
            shadow.show()

    def step(self, step: int, peak_rate: float, start: float, end: float) -> None:
        """Uses up the parameters' gradients. It spans the run's shares `start` to `end`."""
        rate = peak_rate * min(end / _WARM_UP, 1) * (1 - start)
        corrections = [1 - beta ** (step + 1) for beta in _BETAS]
        for name, shadow in self.shadows.items():
            gradient, (mean, square) = _take_gradient(shadow, step), self._moments[name]
            mean.lerp_(gradient, 1 - _BETAS[0])
            square.mul_(_BETAS[1]).addcmul_(gradient, gradient, value=1 - _BETAS[1])
            change = mean / square.sqrt().add_(1e-20)
            if shadow.form.layout:
                level(change, shadow.rows)
            shadow.weights.addcmul_(
                self._step_sizes(name, step),
                change,
                value=-rate * math.sqrt(corrections[1]) / corrections[0],
            )
            shadow.settle(step, start)
            self.averages[name].lerp_(shadow.weights, min((end - start) / _AVERAGED, 1))
            shadow.show()

    def state(self) -> dict[str, torch.Tensor]:
        """Views, to save or to fill."""
        tensors: dict[str, torch.Tensor] = {}
        for name, shadow in self.shadows.items():
            own = (*self._moments[name], self.averages[name], self._units[name])
            keys = "mean", "square", "average", "units"
            parts = zip(keys, map(shadow.rows.whole, own), strict=True)
            tensors |= {f"{name}/{key}": t for key, t in (*parts, *shadow.state().items())}
        return tensors
