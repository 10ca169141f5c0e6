"""Starts the processes that the CUDA back end is tested in. The emulator has to be preloaded."""

import importlib.util
import shutil
import subprocess
from pathlib import Path

import pytest

import tiny
import twofour

HERE = Path(__file__).parent
EMULATOR = HERE.parents[2] / "build/dev/emulator/libtwofour-emulator.so"

needs_module = pytest.mark.skipif(
    importlib.util.find_spec("twofour._cuda") is None,
    reason="twofour._cuda is not built: `make build` does that, where there is nvcc 13",
)

ON_AN_OLD_GPU = """
import pytest, torch, twofour
from cuda_backend import stand_in

stand_in.install()
assert not twofour.cuda.is_available()
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
expected = twofour.torch.convert(model, prune="magnitude")(x := torch.ones(8))
with pytest.raises(ValueError, match="capability 7.5, but sparse tensor cores start at 8.0"):
    model.cuda()(x.cuda())
assert all(parameter.is_cuda for parameter in model.parameters())
assert torch.equal(model.cpu()(x), expected)
"""


def check(*arguments, environment=None):
    result = tiny.python(*arguments, environment=environment)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def emulating(device, folder):
    import torch

    if not (torch.version.cuda or "").startswith("13."):
        pytest.skip("the emulator stands in for CUDA 13, which this PyTorch was not built for")
    if not EMULATOR.exists() or not shutil.which("cc"):
        pytest.skip("this needs a C compiler, and the emulator from `make build`")
    driver = folder / "libcuda.so.1"
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{driver.name}"]
    subprocess.run(["cc", *flags, HERE / "driver.c", "-o", driver], check=True)
    return {
        "LD_PRELOAD": f"{driver}:{EMULATOR}",
        "OMP_WAIT_POLICY": "passive",
        "PYTHONPATH": f"{HERE.parent}:{Path(twofour.__file__).parents[1]}",
        "TWOFOUR_EMULATOR_DEVICE": device,
    }


@needs_module
@pytest.mark.parametrize("device", ["sm_89", "sm_90"])
def test_on_a_gpu_or_else_in_the_emulator(tmp_path, device):
    environment = None if twofour.cuda.is_available() else emulating(device, tmp_path)
    options = "--noconftest", "--tb=short", f"--basetemp={tmp_path / 'inner'}"
    report = check("-m", "pytest", *options, HERE / "on_device.py", environment=environment)
    # The emulator lacks only a second GPU.
    assert environment is None or " passed, 1 skipped" in report, report


@needs_module
def test_a_model_comes_back_from_a_gpu_that_is_too_old(tmp_path):
    check("-c", ON_AN_OLD_GPU, environment=emulating("sm_75", tmp_path))


@needs_module
def test_without_a_gpu_the_module_loads_and_says_so():
    script = "from twofour import _cuda; _cuda.check_device()"
    result = tiny.python("-c", script, environment={"CUDA_VISIBLE_DEVICES": "-1"})
    assert "RuntimeError: there is no GPU with a driver for CUDA 13" in result.stderr


def test_the_package_loads_neither_the_module_nor_pytorch():
    script = "import sys, twofour.cuda; print({'torch', 'twofour._cuda'} & set(sys.modules))"
    assert check("-c", script) == "set()\n"
