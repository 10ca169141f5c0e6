"""The open 2:4 sparsity stack: prune a model, store it at half the size, run it faster than dense.

NumPy is enough for matrices and checkpoint files; PyTorch is imported when it is first needed.
"""

import importlib
from typing import TYPE_CHECKING, Any

from twofour import _core
from twofour._base.activation import Activation
from twofour._core import Plan, available_isas, get_num_threads, set_num_threads
from twofour._matrix import SparseMatrix, compress, is_sparse, linear, matmul, plan, prune, quantize

if TYPE_CHECKING:
    from twofour import checkpoint as checkpoint
    from twofour import cuda as cuda
    from twofour import gpu as gpu
    from twofour import torch as torch
    from twofour._hosts.plugins import plugin as plugin
    from twofour.torch import load as load
    from twofour.torch import save as save

__version__ = _core.version()

# `load` and `save` are left out, so that `import *` does not need PyTorch.
__all__ = [
    "Activation",
    "Plan",
    "SparseMatrix",
    "available_isas",
    "compress",
    "get_num_threads",
    "is_sparse",
    "linear",
    "matmul",
    "plan",
    "prune",
    "quantize",
    "set_num_threads",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("checkpoint", "cuda", "gpu", "torch"):
            return importlib.import_module(f"twofour.{name}")
        if name == "plugin":
            return importlib.import_module("twofour._hosts.plugins").plugin
        if name in ("load", "save"):
            return getattr(importlib.import_module("twofour.torch"), name)
        raise AttributeError(f"module 'twofour' has no attribute {name!r}")
