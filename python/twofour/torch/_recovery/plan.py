"""The batches in a step and the learning rate, from the budget and a trial on the model itself."""

import math
from collections.abc import Callable
from typing import NamedTuple

TRIAL_BATCHES = 2
_TRIAL_RATE = 0.015  # of a row's typical weight, once all inputs have the same scale
_LONGEST_REACH = 0.09  # so that noise alone does not move the masks
_RATE = 1 / 3  # of the reach
_NOISIEST_RATE = 1.5  # of Polyak's. SmolLM2 learns slowly at 0.75 of it, and stalls at 2.5.
# A shorter run could not make up for that rate's noise.
_ENOUGH_STEPS, _ENOUGH_TOKENS = 100, 0.01  # the tokens are for each weight
_MANY_STEPS = 1000  # more of them need not be as long


def reach(loss: float, loss_after: Callable[[float], float]) -> float:
    """The rate at which one step would do as much harm as pruning did. It is six times as large
    for MiniLM as for ResNet-50. A step each way cancels the slope, and leaves the curvature."""
    harm = (loss_after(_TRIAL_RATE) + loss_after(-_TRIAL_RATE)) / 2 - loss
    if harm <= 0:
        return _LONGEST_REACH
    return min(_TRIAL_RATE * math.sqrt(max(loss, 0) / harm), _LONGEST_REACH)


class Trial(NamedTuple):
    """What a first step showed."""

    reach: float
    batches: int
    loss: float  # of those batches
    slope: float  # of that loss, along the step

    def rate(self, batches: int, share: float) -> float:
        """For steps of so many, in a run that can afford this share of the usual rate.

        The slope on a step's own batches is nearly all noise, and the weights' jitter costs about
        a quarter of rate x slope. So the rate stays near Polyak's, loss / slope (arXiv
        2002.10542), or below. Noise falls with the root of the batches."""
        noise = self.slope / math.sqrt(max(1, batches / self.batches))
        limit = _NOISIEST_RATE * self.loss / noise if noise > 0 else math.inf
        return min(share * _RATE * self.reach, limit)


class Plan(NamedTuple):
    batches: int  # in a step, over all processes
    rate: float

    @classmethod
    def of(cls, batches: float, tokens_per_weight: float, trial: Trial) -> "Plan":
        """For a run of so many. A longer one takes both more steps and more batches in each."""
        in_a_step = max(2, round(math.sqrt(batches) / 16))
        steps = batches / in_a_step
        short = min(1, tokens_per_weight / _ENOUGH_TOKENS, steps / _ENOUGH_STEPS)
        share = math.sqrt(short * min(1, _MANY_STEPS / steps))
        return cls(in_a_step, trial.rate(in_a_step, share))
