"""Trains a block's kept weights, so that from the pruned model's input it gives the dense model's
output. That also undoes what it can of the damage that earlier blocks did."""

import math
from collections.abc import Callable, Mapping, Sequence

import torch

from twofour.torch._running.heap import trimming
from twofour.torch._running.weights import Tensors

# Runs the block on one sample, with some of its tensors replaced.
Forward = Callable[[int, Tensors], torch.Tensor]

_LEARNING_RATE = 0.022  # of a row's typical weight, once all inputs have the same scale
_CHECKED_SAMPLES = 2


def _channel_means(values: torch.Tensor) -> torch.Tensor:
    return values[None].mean(tuple(range(values.ndim)))


class StateLoss:
    """Squared error, with positions and channels brought near the same scale.

    A few positions and channels of a transformer are a hundred times larger than the rest, and
    would be all that a plain squared error sees.
    """

    def __init__(self, targets: Sequence[torch.Tensor], channel_axis: int) -> None:
        self._axis = channel_axis
        self._targets = [target.movedim(channel_axis, -1) for target in targets]
        squares = [target.square().mean(-1, keepdim=True) for target in trimming(self._targets)]
        floor = 0.1 * torch.cat([square.flatten() for square in squares]).median() + 1e-20
        self._positions = [(square + floor).rsqrt() for square in squares]
        scaled = trimming(zip(self._targets, self._positions, strict=True))
        means = [_channel_means((target * scale).square()) for target, scale in scaled]
        channels = torch.stack(means).mean(0)
        self._channels = (channels + channels.mean() + 1e-20).rsqrt()

    def __call__(self, output: torch.Tensor, index: int) -> torch.Tensor:
        error = output.movedim(self._axis, -1) - self._targets[index]
        return (error * self._positions[index] * self._channels).square().mean()


def reconstruct(
    forward: Forward,
    targets: Sequence[torch.Tensor],
    start: Tensors,
    step_sizes: Tensors,
    epochs: int,
    random: torch.Generator,
    on_step: Callable[[float], None],
    dtype: torch.dtype,
) -> Mapping[str, torch.Tensor]:
    """Better weights with the zeros of `start`, or `start` if training did not improve on it.

    `forward` gets the weights in `dtype`; they are updated in float32.
    """
    device = targets[0].device
    is_image = targets[0].ndim == 4 and all(weight.ndim == 4 for weight in start.values())
    loss = StateLoss(targets, 1 if is_image else -1)

    # Adam takes steps of about one size whatever the gradient's scale. So it is given the weights
    # in units of their step sizes, and a step size of zero holds the mask.
    units = {name: (step_sizes[name] * (w != 0)).contiguous() for name, w in start.items()}
    latent = {n: (w / units[n]).where(units[n] > 0, 0.0).contiguous() for n, w in start.items()}
    working = {name: torch.empty_like(w, dtype=dtype) for name, w in latent.items()}
    for name, weight in latent.items():
        weight.grad = torch.zeros_like(weight)
        working[name].requires_grad_()
    optimizer = torch.optim.Adam(
        list(latent.values()), betas=(0.8, 0.95), eps=1e-15, fused=device.type in ("cpu", "cuda")
    )

    order = [i for _ in range(epochs) for i in torch.randperm(len(targets), generator=random)]
    warm_up = math.ceil(len(order) / 20)
    for step, index in enumerate(map(int, order)):
        for name, weight in working.items():
            torch.mul(latent[name], units[name], out=weight.data)
        with torch.enable_grad():
            error = loss(forward(index, working), index)
        if error.requires_grad:  # a sample may miss every expert that is being pruned
            gradients = torch.autograd.grad(error, list(working.values()), materialize_grads=True)
            for weight, gradient in zip(latent.values(), gradients, strict=True):
                weight.grad.copy_(gradient)  # type: ignore[union-attr]
            schedule = min((step + 1) / warm_up, 1 - step / len(order))
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * schedule
            optimizer.step()
        on_step((step + 1) / len(order))

    def checked_loss(weights: Tensors) -> float:
        indices = range(min(_CHECKED_SAMPLES, len(targets)))
        return sum(loss(forward(index, weights), index).item() for index in indices)

    trained = {n: (latent[n] * units[n]).where(units[n] > 0, w) for n, w in start.items()}
    is_finite = all(weight.isfinite().all() for weight in trained.values())
    return trained if is_finite and checked_loss(trained) < checked_loss(start) else start
