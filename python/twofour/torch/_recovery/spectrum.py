"""Takes the few large directions out of a step.

Inputs have a large common part, and all positions of a pooled output share one gradient. So a step
of Adam's is mostly a few outer products, which move the output far more than the rest, and would
set the limit to the rate. Muon (arXiv 2502.16982) makes all singular values equal, at the cost
of training on a thousand tokens or more. Cutting down only the largest does about as well.
"""

import functools

import torch

from twofour.torch._recovery.rows import Rows

_DIRECTIONS = 64


@functools.cache
def _random_directions(inputs: int, device: torch.device) -> torch.Tensor:
    random = torch.Generator().manual_seed(0)
    return torch.randn(inputs, min(inputs, _DIRECTIONS), generator=random).to(device)


def level(step: torch.Tensor, rows: Rows) -> None:
    """Cuts each matrix's largest singular values down to the root mean square of all of them."""
    inputs = step.shape[2]
    sketch = rows.summed(step.mT @ (step @ _random_directions(inputs, step.device)))
    basis = torch.linalg.qr(sketch).Q  # of the large directions, nearly
    inside = step @ basis
    # Dead inputs leave eigenvalues so small that, in float32, the solver may not converge.
    products = rows.summed(inside.mT @ inside).nan_to_num(0, 0, 0).double()
    squares, turns = (part.float() for part in torch.linalg.eigh(products))
    total = rows.summed(torch.linalg.matrix_norm(step).square())
    usual = total[:, None] / min(rows.outputs, inputs)
    excess = (1 - (usual / squares.clamp(min=1e-30)).sqrt()).clamp(min=0)
    step.baddbmm_(inside @ (turns * excess[:, None] @ turns.mT), basis.mT, alpha=-1)
