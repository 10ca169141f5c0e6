"""How dense products run while a model is calibrated or scored."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from twofour import _core
from twofour._base.text import cause
from twofour._base.timing import interleave

aten = torch.ops.aten
# Below this many multiply-adds, preparing a oneDNN product costs more than it saves.
_SMALL_PRODUCT = 2**24
_SHORT_TEXT = 100  # tokens
LIBRARY_BYTES = 10**9  # of memory, before any tensor


def find_device(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = cause(error).partition(". ")[0]
        raise ValueError(f"the device {str(name)!r} cannot be used: {reason}") from None
    return device


def memory_of(device: torch.device) -> int:
    """All of it, in bytes; of the host's, what a container allows."""
    return torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else _core.memory_limit()


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    is_native = device.type == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
    return is_native and bool(torch.backends.mkldnn.is_available())  # type: ignore[no-untyped-call]


def fastest_type(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it; emulated, it is slower than float32."""
    return torch.bfloat16 if _has_bfloat16(device) else torch.float32


def products_in(dtype: torch.dtype, device: torch.device) -> Any:
    if dtype is torch.float32:
        return contextlib.nullcontext()
    return torch.autocast(device.type, dtype)


def attention_for(batch: Any, dtype: torch.dtype, device: torch.device) -> Any:
    """In bfloat16, the backward pass of a CPU's fused attention calls oneDNN for each head of each
    text. For sentences that takes two to five times as long as plain products over all of them."""
    ids = batch.get("input_ids") if isinstance(batch, Mapping) else None
    is_short = ids is not None and ids.shape[-1] <= _SHORT_TEXT
    if is_short and device.type == "cpu" and dtype is torch.bfloat16:
        return sdpa_kernel(SDPBackend.MATH)
    return contextlib.nullcontext()


@functools.cache
def multiply_adds_per_second(device: torch.device) -> float:
    square = torch.ones(1024, 1024, device=device)
    with FastProducts():
        [timing] = interleave({"": lambda: (square @ square)[0, 0].item()}, 0).values()
    return 1e3 * 1024**3 / timing.median_ms


def _suits_onednn(*operands: torch.Tensor) -> bool:
    *_, a, b = operands
    return (
        all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in operands)
        and all(x.is_cpu and x.dtype is torch.float32 for x in operands)
        and a.numel() * b.shape[1] >= _SMALL_PRODUCT
        and torch.backends.mkldnn.is_available()  # type: ignore[no-untyped-call]
    )


def small_operations() -> Any:
    """A context without FastProducts, whose look at each operation outweighs a small one."""
    return _disable_current_modes()


def operations_in(dtype: torch.dtype) -> Any:
    """FastProducts helps only in float32."""
    return contextlib.nullcontext() if dtype is torch.float32 else small_operations()


class FastProducts(TorchDispatchMode):
    """Sends large float32 products to oneDNN, in full precision. PyTorch would give them to MKL,
    which runs at half the speed on AMD's CPUs."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is aten.mm.default and _suits_onednn(*args):
            bias = None
        elif (
            func is aten.addmm.default
            and not kwargs
            and args[0].shape == args[2].shape[1:]
            and _suits_onednn(*args)
        ):
            bias = args[0].contiguous()
        else:
            return func(*args, **kwargs or {})
        a, b = args[-2:]
        b = b if b.is_contiguous() else b.T.contiguous().T
        return torch.ops.mkldnn._linear_pointwise(a, b.T, bias, "none", [], "")
