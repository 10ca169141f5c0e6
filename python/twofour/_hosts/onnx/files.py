"""Reading, optimizing and writing ONNX files."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import onnx_ir as ir
from google.protobuf.message import DecodeError

from twofour._base.text import cause, size
from twofour._hosts.onnx.attention import fuse_attention
from twofour.checkpoint._staging import sync

MODEL = "model.onnx"
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the nodes


@contextlib.contextmanager
def without_logging() -> Iterator[None]:
    """The exporter and the runtime's tools report each pattern that they did not find."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)


def weight_bytes(model: ir.Model) -> int:
    tensors = (value.const_value for value in model.graph.initializers.values())
    return sum(tensor.nbytes for tensor in tensors if tensor is not None)


def check_size(nbytes: int) -> None:
    if nbytes > _MOST_BYTES:
        raise ValueError(f"the dense weights have {size(nbytes)}, and ONNX's tools take 2 GiB")


def read(path: Path) -> ir.Model:
    try:
        model = ir.load(path, "protobuf")
    except (DecodeError, ir.serde.SerdeError) as error:
        raise ValueError(f"{path} is damaged, or no ONNX file: {cause(error)}") from None
    if not model.graph.outputs:
        raise ValueError(f"{path} is damaged, or no ONNX file: it has no graph")
    check_size(weight_bytes(model))
    return ir.external_data.load_to_model(model)


def weights_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def write(model: ir.Model, path: Path) -> None:
    """The weights go in a file beside it, which the runtime maps instead of copying."""
    weights = weights_file(path)
    weights.unlink(missing_ok=True)
    weights.touch()
    ir.save(model, path, "protobuf", external_data=weights.name, size_threshold_bytes=4096)
    sync(weights)  # only clean pages can be given back once they are packed


def optimized(model: ir.Model, padding_mask: str | None = None) -> ir.Model:
    """With attention, norms and GELU as the runtime's fused operators. `padding_mask` is as in
    `fuse_attention`."""
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass
    from onnxruntime.transformers import fusion_options, optimizer

    ClearMetadataAndDocStringPass()(model)  # the exporter's stack traces name the user's folders
    fuse_attention(model, padding_mask)
    options = fusion_options.FusionOptions("bert")
    # On a CPU, the norm that also adds the residual is slower than a sum and the plain norm. The
    # one that also looks up embeddings takes no int8 ones.
    options.enable_skip_layer_norm = options.enable_embed_layer_norm = False
    options.use_raw_attention_mask(True)  # by default it takes all padding to be on the right
    options.enable_shape_inference = False  # only those two use it, and it prints its failures
    with without_logging():
        fused = optimizer.optimize_model(
            ir.to_proto(model), optimization_options=options, opt_level=0
        )
    return ir.serde.deserialize_model(fused.model)
