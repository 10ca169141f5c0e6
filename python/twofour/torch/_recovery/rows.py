"""The part of a parameter that one process works on: whole rows, so that no group is cut."""

import math
from typing import Any

import torch
from torch import distributed

from twofour.checkpoint._manifest import Layout


class Rows:
    """A part is [matrices, outputs, inputs]; that of a norm or bias is [1, outputs, 1].

    Under FSDP2 a parameter is a DTensor, cut along its first axis. That is the axis of the outputs
    or the experts, except in GPT-2's layers, which are cut anew.
    """

    def __init__(self, parameter: Any, layout: Layout | None) -> None:
        self._axes = layout.axes if layout else (0,)
        self._mesh = getattr(parameter, "device_mesh", None)
        self._shape: tuple[int, ...] = tuple(parameter.shape)
        self._own_shape = self._local(parameter).permute(self._axes).shape
        self._cut = int(parameter.ndim != 3)  # the axis of a part along which the others lie

    def _placements(self, axis: int) -> list[Any]:
        from torch.distributed.tensor import Replicate, Shard

        return [*[Replicate()] * (self._mesh.ndim - 1), Shard(axis)]  # type: ignore[union-attr]

    def _local(self, tensor: Any) -> torch.Tensor:
        tensor = tensor.detach()
        if self._mesh is not None:
            tensor = tensor.redistribute(placements=self._placements(self._axes[0])).to_local()
        return tensor  # type: ignore[no-any-return]

    def _joined(self, part: torch.Tensor, shape: tuple[int, ...], axis: int) -> Any:
        if self._mesh is None:
            return part
        from torch.distributed.tensor import DTensor

        whole = torch.empty(shape, device="meta")
        return DTensor.from_local(
            part.contiguous(),
            self._mesh,
            self._placements(axis),
            shape=whole.shape,
            stride=whole.stride(),
        )

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        """From the parameter, or its gradient."""
        own = self._own_shape
        shape = (1, own[0], math.prod(own[1:])) if self._cut else own
        return self._local(tensor).permute(self._axes).reshape(shape).float().contiguous()

    def as_parameter(self, part: torch.Tensor) -> Any:
        back = [self._axes.index(axis) for axis in range(len(self._axes))]
        return self._joined(part.view(self._own_shape).permute(back), self._shape, self._axes[0])

    def whole(self, part: torch.Tensor) -> Any:
        """A view of it as all processes' parts together."""
        shape = list(part.shape)
        shape[self._cut] = self._shape[self._axes[0]]
        return self._joined(part, tuple(shape), self._cut)

    def take(self, whole: torch.Tensor) -> torch.Tensor:
        """From a stack that every process has."""
        if self._mesh is None:
            return whole
        share = -(-whole.shape[self._cut] // self._mesh.size(-1))
        start = min(share * self._mesh.get_local_rank(self._mesh.ndim - 1), whole.shape[self._cut])
        return whole.narrow(self._cut, start, self._own_shape[0]).contiguous()

    @property
    def outputs(self) -> int:
        """Of each matrix, over all processes."""
        return self._shape[self._axes[1 - self._cut]]

    def _pooled(self, sums: torch.Tensor) -> torch.Tensor:
        if self._mesh is not None:
            distributed.all_reduce(sums, group=self._mesh.get_group(self._mesh.ndim - 1))
        return sums

    def summed(self, sums: torch.Tensor) -> torch.Tensor:
        """Adds the other processes' sums over each matrix's rows to those of this one."""
        return self._pooled(sums) if self._cut else sums

    def total(self, part: torch.Tensor) -> float:
        """Of all processes' parts."""
        return self._pooled(part.sum()).item()

    def column_sums(self, part: torch.Tensor) -> torch.Tensor:
        return self.summed(part.sum(1, keepdim=True))

    def whole_columns(self, sums: torch.Tensor) -> Any:
        """As `whole`, for what `column_sums` gives."""
        return sums if self._cut else self.whole(sums)
