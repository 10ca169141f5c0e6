"""2:4 layers in PyTorch models: prune, fine-tune, convert, score, load and save."""

from typing import TYPE_CHECKING, Any

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "this needs PyTorch: pip install 'twofour[torch]'", name="torch"
    ) from None

from twofour.torch._layers.linear import SparseLinear, set_quantize_inputs
from twofour.torch._layers.shard import ShardedLinear
from twofour.torch._models.adapters import merge_adapters
from twofour.torch._models.convert import convert
from twofour.torch._models.load import load
from twofour.torch._models.masks import hold_masks, release_masks
from twofour.torch._models.save import save
from twofour.torch._pruning.checkpoints import Outcome, prune_checkpoint
from twofour.torch._pruning.live import prune
from twofour.torch._recovery.checkpoints import Recovered, recover_checkpoint
from twofour.torch._recovery.curve import Check
from twofour.torch._recovery.live import recover
from twofour.torch._recovery.losses import distillation_loss
from twofour.torch._scoring.evaluate import evaluate
from twofour.torch._scoring.score import Score
from twofour.torch._warnings import PruningWarning

if TYPE_CHECKING:
    from twofour.torch._export.onnx import export_onnx as export_onnx
    from twofour.torch._recovery.callback import RecoveryCallback as RecoveryCallback
else:

    def __getattr__(name: str) -> Any:
        if name == "RecoveryCallback":  # its base class is transformers', which is slow to import
            from twofour.torch._recovery.callback import RecoveryCallback

            return RecoveryCallback
        if name == "export_onnx":  # it needs the extra `onnx`
            from twofour.torch._export.onnx import export_onnx

            return export_onnx
        raise AttributeError(f"module 'twofour.torch' has no attribute {name!r}")


__all__ = [
    "Check",
    "Outcome",
    "PruningWarning",
    "Recovered",
    "Score",
    "ShardedLinear",
    "SparseLinear",
    "convert",
    "distillation_loss",
    "evaluate",
    "hold_masks",
    "load",
    "merge_adapters",
    "prune",
    "prune_checkpoint",
    "recover",
    "recover_checkpoint",
    "release_masks",
    "save",
    "set_quantize_inputs",
]
