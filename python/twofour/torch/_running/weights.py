"""Runs a model in float32 on one device, with one block's weights there at a time."""

import contextlib
import copy
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import nn

from twofour.torch._layers.packed import PackedWeight
from twofour.torch._running.arithmetic import FastProducts, memory_of
from twofour.torch._running.blocks import find_blocks
from twofour.torch._running.deferred import Deferred

Tensors = Mapping[str, torch.Tensor]
# Called with what is in hand, and the share of the work that is done.
Progress = Callable[[str, float], None]


def is_matrix(tensor: torch.Tensor) -> bool:
    """Whether it is a weight that may be rounded for a faster product."""
    return isinstance(tensor, nn.Parameter) and tensor.ndim >= 2 and tensor.is_floating_point()


def _slots(module: nn.Module) -> Iterator[tuple[dict[str, Any], str, str]]:
    """The table and key of each parameter and buffer, with its name inside `module`."""
    for prefix, owner in module.named_modules():
        for table in (owner._parameters, owner._buffers):
            for key, tensor in table.items():
                if tensor is not None:
                    yield table, key, f"{prefix}.{key}".lstrip(".")


@contextlib.contextmanager
def replaced_forward(module: nn.Module, forward: Callable[..., Any]) -> Iterator[None]:
    earlier = module.__dict__.get("forward")
    module.forward = forward
    try:
        yield
    finally:
        if earlier is None:
            del module.forward
        else:
            module.forward = earlier


class Weights:
    """A model's tensors, in memory or deferred. They are never changed: modules get working
    copies for a while. A tied tensor goes by the first of its names."""

    def __init__(
        self, model: nn.Module, device: torch.device, matrix_type: torch.dtype = torch.float32
    ) -> None:
        self.model, self.device, self.matrix_type = model, device, matrix_type
        self.originals: dict[str, torch.Tensor] = {}
        self.tied: set[str] = set()
        self._names: dict[tuple[int, str], str] = {}
        first_names: dict[int, str] = {}
        for table, key, name in _slots(model):
            name = self._names[id(table), key] = first_names.setdefault(id(table[key]), name)
            if name in self.originals:
                self.tied.add(name)
            self.originals[name] = table[key]

    def names(self, module: nn.Module) -> list[str]:
        return list(dict.fromkeys(self._names[id(table), key] for table, key, _ in _slots(module)))

    def read(self, names: Iterable[str], changes: Tensors) -> dict[str, torch.Tensor]:
        def working_copy(name: str) -> torch.Tensor:
            tensor = changes[name] if name in changes else self.originals[name]
            tensor = tensor.read() if isinstance(tensor, Deferred) else tensor.detach()
            if isinstance(tensor, PackedWeight) and self.device.type not in ("cpu", "cuda"):
                raise ValueError(
                    f"compressed weights run on the CPU and CUDA, not on {self.device}"
                )
            if is_matrix(self.originals[name]):
                return tensor.to(self.device, self.matrix_type)
            return self.to_device(tensor)

        return {name: working_copy(name) for name in names}

    def to_device(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self.device, torch.float32 if tensor.is_floating_point() else None)

    @contextlib.contextmanager
    def using(self, module: nn.Module, tensors: Tensors) -> Iterator[None]:
        """Gives `module` these tensors in place of its own."""
        slots = [(table, key, table[key]) for table, key, _ in _slots(module)]
        try:
            for table, key, own in slots:
                table[key] = tensors.get(self._names[id(table), key], own)
            yield
        finally:
            for table, key, own in slots:
                table[key] = own

    def independent(
        self, changes: Tensors, trained: Collection[str], placed: Callable[[nn.Module], None] | None
    ) -> nn.Module:
        """A model of its own with working copies of all tensors, in which only `trained` take
        gradients. Each block is `placed` before the next is read, and at last the whole."""
        model = copy.deepcopy(self.model, {id(t): t for t in self.originals.values()})
        names = {id(tensor): name for name, tensor in self.originals.items()}
        copies: dict[str, torch.Tensor] = {}
        for module in (*find_blocks(model), model):
            for table, key, _ in _slots(module):
                if (name := names.get(id(table[key]))) is None:
                    continue
                if (tensor := copies.get(name)) is None:
                    tensor = self.read([name], changes)[name].to_dense()
                    if isinstance(table[key], nn.Parameter):
                        is_trained = name in trained
                        own = tensor.clone() if is_trained else tensor
                        tensor = nn.Parameter(own.contiguous(), is_trained)
                    if name in self.tied:
                        copies[name] = tensor
                table[key] = tensor
            if placed:
                placed(module)
        return model

    @contextlib.contextmanager
    def running(self, blocks: Iterable[nn.Module], changes: Tensors) -> Iterator[None]:
        """Makes the model ready to call. Each of `blocks` reads its tensors at every call; the
        rest are read now. `changes` stand in for the originals."""
        blocks = list(blocks)
        inside = {id(table) for block in blocks for table, _, _ in _slots(block)}
        outside = dict.fromkeys(n for (table, _), n in self._names.items() if table not in inside)

        def streamed(block: nn.Module, forward: Callable[..., Any], *args: Any, **kw: Any) -> Any:
            with self.using(block, self.read(self.names(block), changes)):
                return forward(*args, **kw)

        with contextlib.ExitStack() as stack:
            stack.enter_context(self.using(self.model, self.read(outside, changes)))
            for block in blocks:
                forward = functools.partial(streamed, block, block.forward)
                stack.enter_context(replaced_forward(block, forward))
            yield


def streamed_blocks(weights: Weights, models: int = 1) -> list[nn.Module]:
    """For writing text, where each token needs every block: none, if there is memory to spare."""
    nbytes = sum(t.numel() for t in weights.originals.values()) * weights.matrix_type.itemsize
    return find_blocks(weights.model) if models * nbytes > memory_of(weights.device) / 2 else []


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No dropout, gradients or key-value cache, and no fused path that hides the layers."""
    with contextlib.ExitStack() as stack:

        def override(owner: Any, name: str, value: Any) -> None:
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

        for module in model.modules():
            override(module, "training", False)
            if type(module).__name__ == "NewGELUActivation":  # the same in one pass, not eight
                stack.enter_context(replaced_forward(module, nn.GELU("tanh").forward))
            config = getattr(module, "config", None)
            if getattr(config, "use_cache", False):
                override(config, "use_cache", False)
            if getattr(config, "_experts_implementation_internal", None) not in (None, "eager"):
                override(config, "_experts_implementation_internal", "eager")
        attention = torch.backends.mha
        stack.callback(attention.set_fastpath_enabled, attention.get_fastpath_enabled())
        attention.set_fastpath_enabled(False)
        with torch.inference_mode(False), torch.no_grad(), FastProducts():
            yield
