"""The memory that pruning a part takes, from the sizes that one batch showed."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from twofour.checkpoint._manifest import Layout
from twofour.torch._pruning.chains import Part
from twofour.torch._running.blocks import main_input

# For each weight, beside the dense one: the pruned one, its step size, and a copy of either.
_SOLVED_BYTES = 12
_TRAINED_BYTES = 24  # and its unit, its value in units, Adam's moments, and two gradients
_SOLVER_COPIES = 4  # of one Hessian
_TEMPORARIES = 12  # of one batch's hidden states


def batches_like_the_first(batches: Sequence[Any]) -> float:
    """How many of its size all would make."""
    sizes = [1 if main is None else max(1, main.numel()) for main in map(main_input, batches)]
    return sum(sizes) / sizes[0]


def of_states(part: Part, batches: float, trains: bool) -> float:
    """Training holds the dense model's outputs beside the pruned one's inputs. Otherwise, outputs
    take their inputs' place."""
    larger = max(part.input_bytes, part.output_bytes)
    held = larger + part.input_bytes * trains
    return batches * held + _TEMPORARIES * larger


def of_solving(layouts: Collection[Layout], has_hessians: bool, trains: bool) -> int:
    shapes = [layout.stored_shape for layout in layouts]
    nbytes = (_SOLVED_BYTES + _TRAINED_BYTES * trains) * sum(map(math.prod, shapes))
    if has_hessians and shapes:
        nbytes += 4 * sum(math.prod(stack) * inputs**2 for *stack, _, inputs in shapes)
        nbytes += 4 * _SOLVER_COPIES * max(shape[-1] for shape in shapes) ** 2
    return nbytes
