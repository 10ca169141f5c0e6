"""A 2:4 matrix on a GPU: the parts that a file holds, as tensors from PyTorch's allocator."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from twofour._base.arrays import Array, as_tensor, cast, numpy_type, torch_type
from twofour._base.quantization import Quantization, part_shapes
from twofour._base.storage import Backend, Storage
from twofour._base.types import DType, name_of, named
from twofour._devices.cuda import tuning
from twofour._devices.cuda.runtime import Current, is_available, kernels
from twofour._devices.cuda.views import NIBBLE_PAIRS, NUMBERS, TF32, View, aligned_rows, view

Tensors = Sequence[torch.Tensor]
_HALVES = (torch.float16, torch.bfloat16)


def _views(parts: Tensors, cols: int, number: int | None) -> tuple[View, View, int]:
    return view(parts[0], number), view(parts[1]), cols


def _is_plain(x: torch.Tensor) -> bool:
    return (
        (type(x) is torch.Tensor or type(x) is torch.nn.Parameter)
        and x.layout is torch.strided
        and x.is_cuda
        and not x.is_nested
        and x.is_contiguous()
        and not x.is_neg()
    )


def compressed(dense: torch.Tensor, number: int | None = None) -> Tensors:
    """Of each pair, TF32 stores the positions of two half elements: twice the metadata."""
    values, (rows, octets) = part_shapes(dense.shape)
    parts = (
        aligned_rows(values, dense.dtype, dense.device),
        aligned_rows((rows, octets * (2 if number == TF32 else 1)), torch.uint8, dense.device),
    )
    with Current(dense.device) as stream:
        kernels().compress(view(dense, number), _views(parts, dense.shape[1], number), stream)
    return parts


def _decompressed(parts: Tensors, cols: int, number: int | None = None) -> torch.Tensor:
    dense = parts[0].new_empty(len(parts[0]), cols)
    with Current(dense.device) as stream:
        kernels().decompress(_views(parts, cols, number), view(dense, number), stream)
    return dense


def _as_one_of_two(parts: Tensors, cols: int) -> Tensors | None:
    """float32 parts in the form for tensor cores, if they have one."""
    dense = _decompressed(parts, cols)
    with Current(dense.device) as stream:
        return compressed(dense, TF32) if kernels().is_sparse(view(dense, TF32), stream) else None


def _scaled(codes: torch.Tensor, scales: torch.Tensor, quantization: Quantization) -> torch.Tensor:
    """The float32 values that the codes stand for."""
    if quantization.bits == 4:
        codes = torch.stack([codes << 4, codes], -1).view(torch.int8).flatten(1) >> 4
        scales = scales.repeat_interleave(min(quantization.group_size // 2, codes.shape[1]), 1)
    return codes * scales[:, : codes.shape[1]]


class GpuStorage(Storage):
    """Making one raises nothing for a GPU or a type that cannot be used. The first product does,
    so that a model moves as a whole, and can still be converted or moved back."""

    def __init__(
        self, gpu: Backend, parts: Tensors, cols: int, quantization: Quantization | None = None
    ) -> None:
        """Keeps `parts`, which are valid, and whose values and metadata have aligned rows."""
        self.backend, self.shape, self.quantization = gpu, (len(parts[0]), cols), quantization
        self.dtype = named("float32" if quantization else name_of(parts[0].dtype))
        is_float32 = parts[0].dtype is torch.float32
        halved = _as_one_of_two(parts, cols) if is_float32 and is_available(gpu.device) else None
        self._stored = halved or parts
        self.nbytes = sum(part.nbytes for part in self._stored)
        self.is_tf32, self.needs_conversion = bool(halved), is_float32 and not halved
        self._number = TF32 if halved else NIBBLE_PAIRS if self.bits == 4 else None
        scaling = (view(parts[2]), *quantization) if quantization else None
        self.operand = _views(self._stored, cols, self._number), scaling
        self._index = gpu.device.index
        self._direct_types = [t for t in _HALVES if cols and (quantization or t is parts[0].dtype)]

    @classmethod
    def copy_of(cls, matrix: Storage, gpu: Backend) -> "GpuStorage":
        values, metadata, *scales = map(as_tensor, matrix.parts())
        parts = [aligned_rows(p.shape, p.dtype, gpu.device).copy_(p) for p in (values, metadata)]
        parts += [part.to(gpu.device) for part in scales]
        return cls(gpu, parts, matrix.shape[1], matrix.quantization)

    @functools.cached_property
    def _linear(self) -> Any:
        return kernels().linear(*self.operand).run

    def linear_directly(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor | None:
        """A layer's product in as few steps as there can be, since a launch takes microseconds.
        None for all that is out of the ordinary."""
        rows, cols = self.shape
        if not _is_plain(x):
            return None
        dtype, shape, index = x.dtype, x.shape, x.get_device()
        if (
            dtype not in self._direct_types
            or index != self._index
            or index != torch._C._cuda_getDevice()
            or not (shape and shape[-1] == cols)
            or tuning.pinned
            or tuning.is_searching()
            or torch.is_autocast_enabled("cuda")
        ):
            return None
        if bias is not None and not (
            _is_plain(bias)
            and (bias.dtype, bias.shape, bias.get_device()) == (dtype, (rows,), index)
        ):
            return None
        out = x.new_empty((*shape[:-1], rows))
        is_done = self._linear(
            x.data_ptr(),
            0 if bias is None else bias.data_ptr(),
            out.data_ptr(),
            NUMBERS[dtype],
            x.numel() // cols,
            torch._C._cuda_getCurrentRawStream(index),
        )
        return out if is_done else None

    @property
    def value_bytes(self) -> int:
        """With the gaps between the rows."""
        return self._stored[0].untyped_storage().nbytes()

    def dense(self) -> torch.Tensor:
        if not self.quantization:
            return _decompressed(self._stored, self.shape[1], self._number)
        codes, metadata, scales = self._stored
        values = _scaled(codes, scales, self.quantization)
        return _decompressed((values, metadata), self.shape[1])

    def _in_file_layout(self) -> Tensors:
        return compressed(self.dense()) if self.is_tf32 else self._stored

    def memory(self) -> Tensors:
        return self._stored

    def parts(self) -> Tensors:
        return [p.clone(memory_format=torch.contiguous_format) for p in self._in_file_layout()]

    @functools.cached_property
    def _largest(self) -> Array:
        """Of the finite magnitudes. It is kept, so that autocast waits only at its first call."""
        magnitudes = self._stored[0].abs().nan_to_num_(posinf=0)
        return np.array([magnitudes.amax().item() if magnitudes.numel() else 0], np.float32)

    def converted(self, dtype: DType) -> Storage:
        cast(self._largest, dtype, "a weight")
        values, metadata = self._in_file_layout()
        narrowed = aligned_rows(values.shape, torch_type(dtype), self.backend.device).copy_(values)
        return GpuStorage(self.backend, (narrowed, metadata), self.shape[1])

    def for_inputs(self, dtype: Any) -> Storage:
        is_other = dtype in _HALVES and not self.quantization and self._stored[0].dtype != dtype
        return self.converted(numpy_type(dtype)) if is_other else self
