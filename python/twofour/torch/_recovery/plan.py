"""The batches in a step and the learning rate, from the budget and a trial on the model itself."""

import math
from collections.abc import Callable
from typing import NamedTuple

TRIAL_BATCHES = 2
_TRIAL_RATE = 0.015  # of a row's typical weight, once all inputs have the same scale
_LONGEST_REACH = 0.09  # so that noise alone does not move the masks
_RATE = 1 / 3  # of the reach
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


class Plan(NamedTuple):
    batches: int  # in a step, over all processes
    rate: float

    @classmethod
    def of(cls, batches: float, tokens_per_weight: float, reach: float) -> "Plan":
        """For a run of so many. A longer one takes both more steps and more batches in each."""
        in_a_step = max(2, round(math.sqrt(batches) / 16))
        steps = batches / in_a_step
        short = min(1, tokens_per_weight / _ENOUGH_TOKENS, steps / _ENOUGH_STEPS)
        return cls(in_a_step, _RATE * reach * math.sqrt(short * min(1, _MANY_STEPS / steps)))
