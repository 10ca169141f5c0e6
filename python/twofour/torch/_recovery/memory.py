"""Whether recovery fits, found before any of it starts."""

import contextlib
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from torch import nn
from torch.utils._pytree import tree_leaves

from twofour._base.text import size
from twofour.torch._data.decoder_inputs import completed
from twofour.torch._recovery.team import Team, accelerate_asks
from twofour.torch._running.arithmetic import LIBRARY_BYTES
from twofour.torch._running.blocks import call, find_blocks, first_tensor
from twofour.torch._running.weights import Weights, evaluating, streamed_blocks

# For each trained weight: its shadow, two moments, average and best in float32, and its mask.
SNAPSHOT_BYTES = 21
_TRAINED_BYTES = SNAPSHOT_BYTES + 8  # and what the model sees of it, and the gradient
_KEPT = 2  # times the layers' outputs, for the backward pass
_LOSS_COPIES = 8  # of the model's output: both models', their softmaxes, and gradients
_KERNEL_BYTES = 5 * 10**8  # oneDNN's cache, once batches of many shapes have filled it
_USABLE = 0.9


class Arrangement(NamedTuple):
    is_sharded: bool
    recomputes: bool  # each block's activations, in the backward pass
    nbytes: int  # in each process


def _activations(weights: Weights, batch: Any) -> tuple[int, int]:
    """Bytes for one batch, without and with recomputation."""
    blocks, inside, between = find_blocks(weights.model), Counter[nn.Module | None](), 0
    block_of = {module: block for block in blocks for module in block.modules()}

    def count(module: nn.Module, _: Any, result: Any) -> None:
        nonlocal between
        nbytes = getattr(first_tensor(result), "nbytes", 0)
        between += nbytes * (module in blocks)
        inside[block_of.get(module)] += nbytes * (not module._modules)

    with evaluating(weights.model), contextlib.ExitStack() as stack:
        stack.enter_context(weights.running(streamed_blocks(weights), {}))
        batch = completed(weights, batch)
        for module in weights.model.modules():
            stack.enter_context(module.register_forward_hook(count))
        results = tree_leaves(call(weights.model, batch, weights.to_device))
    output = max((getattr(result, "nbytes", 0) for result in results), default=0)
    always = _LOSS_COPIES * output + 4 * between + _KEPT * inside.pop(None, 0)
    return always + _KEPT * inside.total(), always + _KEPT * max(inside.values(), default=0)


def arrange(
    weights: Weights,
    trained: Collection[str],
    batch: Any,
    scale: int,
    team: Team,
    shard: bool,
) -> Arrangement:
    """The fastest that fits, for batches of `scale` times `batch`."""
    shard = team.size > 1 and (shard or accelerate_asks("ACCELERATE_USE_FSDP"))
    sizes = {name: tensor.numel() for name, tensor in weights.originals.items()}
    state = sum(count * (4 + (_TRAINED_BYTES if n in trained else 4)) for n, count in sizes.items())
    parts = [sum(sizes[n] for n in weights.names(b)) for b in find_blocks(weights.model)]
    # Both models' embeddings and two of their blocks are whole for a while, with gradients.
    gathered = 8 * (sum(sizes.values()) - sum(parts)) + 24 * max(parts, default=0)
    gradients = 4 * sum(sizes[name] for name in trained) * (team.size > 1)  # DDP's copy
    held = {False: state + gradients, True: state // team.size + gathered}
    fixed = LIBRARY_BYTES + _KERNEL_BYTES * (team.device.type == "cpu")

    def refuse_past(nbytes: int) -> None:
        if nbytes > _USABLE * team.memory:
            raise ValueError(
                f"recovery needs at least {size(nbytes)} of memory in each process, and can use "
                f"{size(_USABLE * team.memory)} on {team.device}: run it under torchrun on more "
                "devices or machines, shorten --context, or leave out --recover"
            )

    refuse_past(fixed + min(held.values()))  # before a model of that size is run
    activations = _activations(weights, batch)
    options = [
        Arrangement(is_sharded, bool(again), fixed + held[is_sharded] + scale * nbytes)
        for is_sharded in ([True] if shard else [False, True][: team.size])
        for again, nbytes in enumerate(activations)
        if again or not accelerate_asks("FSDP_ACTIVATION_CHECKPOINTING")
    ]
    refuse_past(min(option.nbytes for option in options))
    return next(option for option in options if option.nbytes <= _USABLE * team.memory)
