"""The order in which a model's parts run, and the inputs that they get.

A part is a block, or a layer outside any block. Parts form a chain where each one's output goes
straight into the next, so that calibration data is carried along it with one call of each. To
reach the start of a chain the model runs from its beginning.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

from twofour.torch._running.blocks import Arguments, call, first_tensor, with_first_tensor
from twofour.torch._running.heap import trimming
from twofour.torch._running.weights import Tensors, Weights, replaced_forward


@dataclass(eq=False)
class Part:
    name: str
    module: nn.Module
    # The rest is what one batch showed.
    calls: int = 0
    seconds: float = 0.0
    input_bytes: int = 0  # of the hidden state
    output_bytes: int = 0
    follows: "Part | None" = None
    result: Any = None  # the structure of its output, without the data
    side_arguments: list[Any] = field(default_factory=list)  # a digest of all but the hidden state


@dataclass
class Sample:
    """One call of each part of a chain."""

    hidden: torch.Tensor
    arguments: list[Arguments]  # for each part, with a placeholder for the hidden state


class _CapturedError(BaseException):
    """Leaves a forward pass early, past any `except Exception` in it."""


def _digest(arguments: Arguments) -> list[Any]:
    def digest(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            return x.shape, x.nan_to_num().double().abs().log1p().sum().item()
        return x if isinstance(x, int | float | str) else type(x)

    return [digest(x) for x in tree_leaves(with_first_tensor(arguments, None))]


def _placeholder() -> torch.Tensor:
    return torch.empty(0)


def run_part(part: Part, arguments: Arguments, hidden: torch.Tensor) -> torch.Tensor:
    """Calls a part without its hooks, which the arguments have been through already."""
    args, kwargs = with_first_tensor(arguments, hidden.clone())  # it may work in place
    output = first_tensor(part.module.forward(*args, **kwargs))
    if output is None:
        raise ValueError(f"{part.name} returns no floating-point tensor")
    return output


class Chains:
    def __init__(self, weights: Weights, parts: Sequence[Part], batch: Any) -> None:
        self._weights, self._parts = weights, parts
        self._chains: list[list[Part]] = []
        for part in self._trace(batch):
            last = self._chains[-1][-1] if self._chains else None
            if last and part.follows is last and part.calls == last.calls == 1:
                self._chains[-1].append(part)
            else:
                self._chains.append([part])
        self._chains = [piece for chain in self._chains for piece in self._verified(chain, batch)]

    def __iter__(self) -> Iterator[list[Part]]:
        return iter(self._chains)

    @contextlib.contextmanager
    def _running(
        self, changes: Tensors, parts: Sequence[Part], stand_in: Callable[..., Any]
    ) -> Iterator[None]:
        """`stand_in(part, forward, *args, **kwargs)` is called in place of each of `parts`."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._weights.running((p.module for p in self._parts), changes))
            for part in parts:
                forward = functools.partial(stand_in, part, part.module.forward)
                stack.enter_context(replaced_forward(part.module, forward))
            yield

    def _trace(self, batch: Any) -> list[Part]:
        order: dict[Part, None] = {}
        latest: tuple[Part, torch.Tensor, int] | None = None

        def watch(part: Part, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            nonlocal latest
            hidden = first_tensor((args, kwargs))
            if latest and hidden is latest[1] and latest[1]._version == latest[2]:
                part.follows = latest[0]
            part.side_arguments = _digest((args, kwargs))
            start = time.perf_counter()
            result = forward(*args, **kwargs)
            output = first_tensor(result)
            if output is not None:
                output.sum().item()  # waits for the device
            part.seconds += time.perf_counter() - start
            part.calls += 1
            part.input_bytes += getattr(hidden, "nbytes", 0)
            part.output_bytes += getattr(output, "nbytes", 0)
            part.result = tree_map_only(torch.Tensor, lambda x: x.new_empty(0), result)
            latest = None if output is None else (part, output, output._version)
            order[part] = None
            return result

        with self._running({}, self._parts, watch):
            call(self._weights.model, batch, self._weights.to_device)
        return list(order | dict.fromkeys(self._parts))

    def _verified(self, chain: list[Part], batch: Any) -> list[list[Part]]:
        """Capturing skips the parts of a chain, which is wrong if they feed each other more than
        the hidden state, as T5's do. Such a chain falls apart."""
        if len(chain) == 1:
            return [chain]
        with contextlib.suppress(RuntimeError, ValueError, IndexError, TypeError):
            [sample] = self.capture(chain, [batch], {})
            if list(map(_digest, sample.arguments)) == [part.side_arguments for part in chain]:
                return [chain]
        return [[part] for part in chain]

    def capture(self, chain: list[Part], batches: Sequence[Any], changes: Tensors) -> list[Sample]:
        """What the chain gets for each batch, when `changes` are made to the model."""
        samples: list[Sample] = []

        def record(part: Part, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            hidden = first_tensor((args, kwargs))
            if hidden is None:
                raise ValueError(f"{part.name} takes no floating-point tensor")
            if part is chain[0]:
                samples.append(Sample(hidden.clone(), []))
            samples[-1].arguments.append(with_first_tensor((args, kwargs), _placeholder()))
            if part.calls != 1:
                return forward(*args, **kwargs)
            if part is chain[-1]:
                raise _CapturedError
            return with_first_tensor(part.result, hidden)

        with self._running(changes, chain, record):
            for batch in trimming(batches):
                with contextlib.suppress(_CapturedError):
                    call(self._weights.model, batch, self._weights.to_device)
        if any(len(sample.arguments) != len(chain) for sample in samples):
            raise ValueError(f"the blocks from {chain[0].name} on do not all run for every batch")
        return [sample for sample in samples if sample.hidden.numel()]
