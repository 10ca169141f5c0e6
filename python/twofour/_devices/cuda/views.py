"""Tensors as the extension module takes them: an address, a type, a shape and strides."""

from collections.abc import Sequence

import torch

from twofour import _core
from twofour._base.types import EXTENDED, NATIVE

View = tuple[int, int, Sequence[int], Sequence[int]]

NUMBERS = {getattr(torch, name): number for name, number in (NATIVE | EXTENDED).items()}
TF32, NIBBLE_PAIRS = _core.DType.tf32, _core.DType.i4x2

_ROW_ALIGNMENT = 32  # bytes. The kernels would copy rows that lie otherwise, at every call.


def view(tensor: torch.Tensor, number: int | None = None) -> View:
    """`number` reads the elements as another type of their size."""
    return tensor.data_ptr(), number or NUMBERS[tensor.dtype], tensor.shape, tensor.stride()


def aligned_rows(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    rows, cols = shape
    stride = cols + -cols % (_ROW_ALIGNMENT // dtype.itemsize)
    return torch.empty(rows, stride, dtype=dtype, device=device)[:, :cols]
