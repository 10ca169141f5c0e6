"""PyTorch's ROCm build. The CUDA build stands in for it, with its version changed."""

import importlib.util
from pathlib import Path

import pytest

import tiny

EMULATOR = Path(__file__).parents[3] / "build/dev/emulator/amd/libtwofour-hip-emulator.so"

AS_ROCM = """
import ctypes, sys
import numpy as np, pytest, torch, twofour
from twofour._devices.cuda.runtime import kernels

torch.version.hip = "7.1"
"""

A_LAYER = """
from twofour._devices.cuda.views import view

def managed(shape, dtype):
    size, address = int(np.prod(shape)) * dtype.itemsize, ctypes.c_void_p()
    assert ctypes.CDLL(None).hipMallocManaged(ctypes.byref(address), ctypes.c_size_t(size), 1) == 0
    memory = (ctypes.c_char * size).from_address(address.value)
    return torch.frombuffer(memory, dtype=dtype).view(shape)

module = kernels()
dense = managed((40, 128), torch.half).copy_(torch.randint(-4, 5, (40, 128)))
x = managed((3, 128), torch.half).copy_(torch.randint(-4, 5, (3, 128)))
values, metadata = managed((40, 64), torch.half), managed((40, 16), torch.uint8)
out = managed((3, 40), torch.half)
parts = view(values), view(metadata), 128
expected = x.float() @ twofour.prune(dense.clone()).float().T

module.prune(view(dense), view(dense), False, 0)
module.compress(view(dense), parts, 0)
assert module.linear(parts, None).run(x.data_ptr(), 0, out.data_ptr(), view(x)[1], 3, 0)
assert torch.equal(out.float(), expected)
assert module.__name__ == "twofour._hip" and "twofour._cuda" not in sys.modules
"""

WITHOUT_THE_MODULE = """
sys.modules["twofour._hip"] = None
with pytest.raises(RuntimeError, match="for AMD's GPUs.*TWOFOUR_HIP=ON"):
    kernels()
assert not twofour.cuda.is_available() and "twofour._cuda" not in sys.modules
"""


@pytest.mark.skipif(
    importlib.util.find_spec("twofour._hip") is None or not EMULATOR.exists(),
    reason="twofour._hip or its emulator is not built: `make build` does that, with clang 19",
)
def test_it_gets_the_kernels_for_amd():
    environment = {"LD_PRELOAD": str(EMULATOR), "TWOFOUR_VERBOSE": "1"}
    result = tiny.python("-c", AS_ROCM + A_LAYER, environment=environment)
    assert result.returncode == 0, result.stderr
    assert "hip gfx942 narrow8 in f16" in result.stderr


def test_it_never_gets_those_for_nvidia():
    result = tiny.python("-c", AS_ROCM + WITHOUT_THE_MODULE)
    assert result.returncode == 0, result.stderr
