"""What a user of ONNX Runtime would run without 2:4: the same graph, dynamically quantized."""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from twofour import _core
from twofour._hosts.onnx.files import without_logging
from twofour._hosts.onnx.graph import RUNTIME, Editor, inputs_of
from twofour._hosts.onnx.layers import joined_bias, linear_layers, projections


def with_layers_in_attention(dense: ir.Model) -> ir.Model:
    """A copy with the runtime's other attention, which multiplies by Q, K and V as one matrix."""
    editor = Editor(dense.clone())
    layers = linear_layers(editor.graph)
    for node in list(editor.graph):
        *_, mask, bias = inputs_of(node, 6)
        # Once it is quantized, it would drop a bias.
        if bias is None and (three := projections(node, layers)):
            weights = editor.constant("qkv", np.concatenate([one.weights.T for one in three], 1))
            inputs = [three[0].x, weights, editor.constant("bias", joined_bias(three)), mask]
            settings = {name: one.value for name, one in node.attributes.items()}
            [output] = editor.add(f"{RUNTIME}:Attention", inputs, node, **settings)
            editor.replace(node.outputs[0], output)
    editor.finish()
    return editor.model


def _byte_products_saturate() -> bool:
    """Without VNNI, x86 adds pairs of them in 16 bits. Weights of 7 bits fit, and are as fast."""
    isas = _core.available_isas()
    return "avx2" in isas and not any(isa.endswith("vnni") for isa in isas)


def write_int8(dense: ir.Model, path: Path) -> None:
    from onnxruntime import quantization

    with without_logging():
        quantization.quantize_dynamic(
            ir.to_proto(dense),
            path,
            ["MatMul", "Attention", "Gather"],
            per_channel=True,
            reduce_range=_byte_products_saturate(),
            use_external_data_format=True,
            extra_options={"DefaultTensorType": int(ir.DataType.FLOAT), "MatMulConstBOnly": True},
        )


def write_both(dense: ir.Model, folder: Path) -> list[Path]:
    """With either attention: which is faster depends on the sizes."""
    paths = [folder / "apart.onnx", folder / "together.onnx"]
    for model, path in zip((dense, with_layers_in_attention(dense)), paths, strict=True):
        write_int8(model, path)
    return paths
