"""The back end for one CUDA device."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import torch

from twofour._base.activation import NO_ACTIVATION
from twofour._base.arrays import FLOATS, misplaced, unsupported
from twofour._base.storage import NO_TERMS, Call, Storage
from twofour._base.types import Types, name_of
from twofour._devices.cuda import tuning
from twofour._devices.cuda.runtime import Current, kernels, resolve
from twofour._devices.cuda.storage import GpuStorage, compressed
from twofour._devices.cuda.views import TF32, view

_NEEDS_CONVERSION = (
    "these float32 weights are 2:4 but not 1:2, the only float32 pattern that tensor cores take. "
    'Convert the model or matrix with .to("cuda", torch.float16), which keeps more digits, or '
    '.to("cuda", torch.bfloat16), which keeps the range of float32'
)


class Gpu:
    broadcast_to: Any = staticmethod(torch.broadcast_to)

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def checked(self, value: Any, name: str, allowed: Types = FLOATS) -> torch.Tensor:
        if not isinstance(value, torch.Tensor) or value.device != self.device:
            raise misplaced(name, getattr(value, "device", "cpu"), self.device)
        if value.dtype not in allowed:
            raise unsupported(value, name, value.dtype)
        if type(value) is not torch.Tensor or value.layout is not torch.strided:
            value = value.to_dense()
        return value.resolve_neg() if value.is_neg() else value  # type: ignore[no-any-return]

    def empty(self, shape: Sequence[int], dtype: Any) -> torch.Tensor:
        return torch.empty(shape, dtype=getattr(torch, name_of(dtype)), device=self.device)

    def writes_through(self, view: Any, array: Any, given: Any) -> bool:
        return bool(view.data_ptr() == given.data_ptr())

    def prune(self, matrix: Any, out: Any, tile: bool) -> None:
        with Current(self.device) as stream:
            kernels().prune(view(matrix), view(out), tile, stream)

    def is_sparse(self, matrix: Any) -> bool:
        with Current(self.device) as stream:
            return bool(kernels().is_sparse(view(matrix), stream))

    def compress(self, dense: Any) -> Storage:
        return GpuStorage(self, compressed(dense), dense.shape[1])

    def adopt(self, other: Storage) -> Storage:
        return GpuStorage.copy_of(other, self)

    def linear(
        self, x: Any, matrix: Any, out: Any, bias: Any, activation: Any, quantize_inputs: bool
    ) -> None:
        call = Call(matrix, True, False, x, out, quantize_inputs)
        call.activation, call.terms = activation, (None, None, None, bias)
        self.matmul(call)

    def matmul(self, call: Call) -> None:
        with Current(self.device) as stream:
            product = _product(call, stream)
            plan = product.plan()
            if plan.kernel == "plain" and not call.kernel:
                if _is_gradient(call):
                    return _dense_product(call)
                warnings.warn(_why_slow(call), tuning.SlowProductWarning, stacklevel=1)
            elif tuning.is_searching() and not call.kernel:
                plan = tuning.searched(product, call)
            # The allocator reuses it only for later work on this stream, so it may go at once.
            size = plan.workspace_bytes
            workspace = self.empty((size,), torch.uint8) if size else None
            product.run(0 if workspace is None else workspace.data_ptr(), size)

    def plan(self, call: Call) -> Any:
        with Current(self.device) as stream:
            return _product(call, stream).plan()


def _product(call: Call, stream: int) -> Any:
    matrix, module = call.matrix, kernels()
    if call.isa:
        raise ValueError(
            f"isa chooses among a CPU's kernels, but the matrix is on {matrix.backend.device}"
        )
    if matrix.needs_conversion:
        module.check_device()  # on a GPU that is too old, no conversion would help
        raise ValueError(_NEEDS_CONVERSION)
    return module.product(
        *matrix.operand,
        call.is_transposed,
        call.is_left,
        view(call.dense, TF32 if matrix.is_tf32 and call.dense.dtype is torch.float32 else None),
        view(call.out),
        call.alpha,
        call.beta,
        *[None if term is None else view(term) for term in call.terms],
        call.activation,
        call.kernel or "",
        call.quantize_inputs,
        matrix in tuning.pinned,
        stream,
    )


def _is_gradient(call: Call) -> bool:
    """A bare float product with the groups across the summed axis, which tensor cores lack."""
    return (
        call.is_transposed == call.is_left
        and call.dense.dtype in FLOATS
        and call.dense.dtype is call.out.dtype
        and call.terms is NO_TERMS
        and call.activation is NO_ACTIVATION
        and (call.alpha, call.beta, call.quantize_inputs) == (1, 0, False)
    )


def _dense_product(call: Call) -> None:
    weights = call.matrix.dense().to(call.dense.dtype)
    sides = (weights.T, call.dense) if call.is_left else (call.dense, weights)
    with torch.no_grad(), torch.autocast("cuda", enabled=False):
        call.out.copy_(torch.matmul(*sides))


def _why_slow(call: Call) -> str:
    matrix = call.matrix
    if call.is_transposed == call.is_left:
        return "this product sums across the groups of four, so it runs without tensor cores"
    weights = f"int{matrix.bits}" if matrix.quantization else matrix.dtype
    unquantized = ", not quantized" if torch.version.hip and matrix.quantization else ""
    return (
        f"{name_of(call.dense.dtype)} inputs under {weights} weights run without tensor cores on "
        f"{matrix.backend.device}, many times slower: use float16 or bfloat16 for the whole model"
        f"{unquantized}"
    )


_gpu = functools.cache(Gpu)


def gpu_on(device: Any) -> Gpu:
    """One object for each device."""
    return _gpu(resolve(device))
