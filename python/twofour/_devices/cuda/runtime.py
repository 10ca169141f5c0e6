"""The extension module, and all that is asked of torch.cuda: a device and its current stream."""

import functools
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch


def _amd_kernels() -> Any:
    try:
        return importlib.import_module("twofour._hip")
    except ModuleNotFoundError:
        raise RuntimeError(
            "this PyTorch is for AMD's GPUs, but twofour was built without its back end for them. "
            "With clang 19 and lld installed, run `TWOFOUR_HIP=ON pip install --force-reinstall "
            '--no-deps .` in twofour\'s source folder, or move back with .to("cpu")'
        ) from None


@functools.cache
def kernels() -> Any:
    """Imported at first use, so that the rest of the package needs no CUDA runtime."""
    torch = importlib.import_module("torch")  # its runtime loads first, and then serves both
    if torch.version.hip:  # the ROCm build calls its devices "cuda" too
        return _amd_kernels()
    try:
        return importlib.import_module("twofour._cuda")
    except ModuleNotFoundError:
        raise RuntimeError(
            "this twofour was built without its CUDA back end. With nvcc 13 on the PATH, run "
            "`TWOFOUR_CUDA=ON pip install --force-reinstall --no-deps .` in twofour's source "
            'folder (`make build` in a checkout that make set up), or move back with .to("cpu")'
        ) from None
    except ImportError as error:
        raise RuntimeError(f"twofour's CUDA back end needs the CUDA 13 runtime: {error}") from None


def resolve(device: Any) -> "torch.device":
    """With its index, which for plain "cuda" is that of the current device."""
    import torch

    chosen = torch.device(device)
    if chosen.type != "cuda":
        raise ValueError(f"twofour runs on the CPU and on CUDA devices, not on {chosen}")
    return torch.empty(0, device=chosen).device


class Current:
    """Makes a device the current one for a block, and gives the address of its current stream."""

    def __init__(self, device: "torch.device") -> None:
        import torch

        self._index, self._guard = device.index, torch.cuda.device(device.index)
        # As Triton does: making a Stream object would take longer than a launch.
        self._stream_of = torch._C._cuda_getCurrentRawStream

    def __enter__(self) -> int:
        self._guard.__enter__()  # type: ignore[no-untyped-call]
        return self._stream_of(self._index)

    def __exit__(self, *details: Any) -> None:
        self._guard.__exit__(*details)


def is_available(device: Any = "cuda") -> bool:
    """Whether products can run there: the back end is built, and PyTorch has a GPU for it."""
    try:
        module = kernels()
        with Current(resolve(device)):
            module.check_device()
    except (ImportError, RuntimeError, ValueError, AssertionError):  # the last: a CPU-only PyTorch
        return False
    return True
