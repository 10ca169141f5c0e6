"""The second moments of each layer's inputs.

They are taken from the products themselves rather than from hooks on modules, because attention
and experts multiply by their weights without calling a layer.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

from twofour.checkpoint._manifest import Layout
from twofour.torch._layers.convolution import patch_rows

aten = torch.ops.aten
_PRODUCTS = (aten.mm.default, aten.addmm.default, aten.bmm.default)
_BAND = 768  # columns of the symmetric product that are worked out together
# Of the inputs' mean square, when there are as many positions as inputs. Chosen on ResNet-50.
_ALONG_FILTERS, _ALONG_INPUTS = 0.3, 0.1


@dataclass
class Moments:
    """The sum of x xᵀ over one matrix's inputs, or only its diagonal."""

    total: torch.Tensor
    count: int = 0

    def _whole(self) -> torch.Tensor:
        """Only the lower triangle of `total` is kept up."""
        return self.total.tril().add_(self.total.tril(-1).T) if self.total.ndim == 2 else self.total

    def mean(self) -> torch.Tensor:
        return self._whole() / self.count

    def with_prior(self) -> torch.Tensor:
        """The mean, as if a typical input had also come once for each of the matrix's inputs.

        After a ReLU, many inputs fire for no token of a short calibration. Taken at their word they
        would lose all their weights, and with them whatever other text relies on.
        """
        mean, squares = self.mean(), self.diagonal() / self.count
        diagonal = mean.diagonal() if mean.ndim == 2 else mean
        diagonal += squares[squares > 0].median() * len(squares) / self.count
        return mean

    def with_filters(self, weight: torch.Tensor) -> torch.Tensor:
        """The mean, as if the pattern that each filter looks for had also come.

        Most of a late convolution's filters wait for things that a few hundred images do not show,
        and a fit to those images alone would give them away. That pattern is the filter itself.
        Its share falls as the mean's sampling error does. Transformers gain nothing from it.
        """
        mean, filters = self.mean(), functional.normalize(weight, dim=1)
        share = mean.diagonal().mean().item() * math.sqrt(len(mean) / self.count)
        mean.addmm_(filters.T, filters, alpha=_ALONG_FILTERS * share * len(mean) / len(filters))
        mean.diagonal().add_(_ALONG_INPUTS * share)
        return mean

    def diagonal(self) -> torch.Tensor:
        return self.total.diagonal() if self.total.ndim == 2 else self.total

    def reorder(self, order: torch.Tensor) -> None:
        """A convolution has the channels once for each position of its kernel."""
        starts = torch.arange(0, len(self.total), len(order), device=order.device)
        columns = (starts[:, None] + order).flatten()
        self.total = self._whole()
        for axis in range(self.total.ndim):
            self.total = self.total.index_select(axis, columns)


def _lower_gram(x: torch.Tensor) -> list[torch.Tensor]:
    """xᵀ x in bands of rows that end at the diagonal, which nearly halves the work."""
    xt = x.T.contiguous()
    return [xt[at : at + _BAND] @ xt[: at + _BAND].T for at in range(0, len(xt), _BAND)]


class Recorder(TorchDispatchMode):
    """While entered, adds to `moments[name][i]` whatever matrix i of a weight is multiplied by."""

    def __init__(
        self, tensors: Mapping[str, torch.Tensor], layouts: Mapping[str, Layout], diagonal: bool
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._weights = {name: tensors[name] for name in layouts}
        self._latest: tuple[torch.Tensor, int, list[torch.Tensor]] | None = None
        self.moments: dict[str, list[Moments]] = {}
        for name, layout in layouts.items():
            *stack, _, inputs = layout.stored_shape
            shape = (inputs,) if diagonal else (inputs, inputs)
            zeros = tensors[name].new_zeros(shape, dtype=torch.float32)
            count = stack[0] if stack else 1
            self.moments[name] = [Moments(zeros.clone()) for _ in range(count)]

    def _find(self, operand: torch.Tensor) -> Moments | None:
        """The moments of the matrix that `operand` is a view of."""
        if type(operand) is not torch.Tensor:
            return None
        for name, weight in self._weights.items():
            if 0 <= (offset := operand.data_ptr() - weight.data_ptr()) < weight.nbytes:
                return self.moments[name][offset * len(self.moments[name]) // weight.nbytes]
        return None

    def _add(self, moments: Moments, x: torch.Tensor) -> None:
        if x.shape[1] != len(moments.total):
            return
        moments.count += len(x)
        if moments.total.ndim == 1:
            moments.total += x.float().square().sum(0)
            return
        # Query, key and value read the same input, one after the other.
        latest = self._latest
        if not (latest and x.is_set_to(latest[0]) and x._version == latest[1]):
            latest = self._latest = x, x._version, _lower_gram(x)
        for rows, band in zip(torch.split(moments.total, _BAND), latest[2], strict=True):
            rows[:, : band.shape[1]] += band

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _PRODUCTS:
            a, b = args[-2:]
            for x, weight in zip(a, b, strict=True) if a.ndim == 3 else [(a, b)]:
                if moments := self._find(weight):
                    self._add(moments, x)
        elif func is aten.convolution.default and (moments := self._find(args[1])):
            self._add(moments, patch_rows(args[0], args[1].shape[2:], *args[3:6]).flatten(0, 2))
        return func(*args, **kwargs or {})
