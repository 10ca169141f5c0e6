"""Replaces the products that have 2:4 weights by our operators, with what follows each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from twofour._base.arrays import Array
from twofour._hosts.onnx.graph import (
    RUNTIME,
    Editor,
    attribute,
    constant,
    inputs_of,
    is_a,
    only_reader,
    other_input,
    sizes_of,
)
from twofour._matrix import SparseMatrix

DOMAIN, VERSION = "twofour", 1
_ACTIVATIONS = {"Relu": "relu", "Gelu": "gelu", "BiasGelu": "gelu", "FastGelu": "gelu_tanh"}

# From float32 weights, as [outputs, inputs], to their name and compressed form; None keeps them.
Compressor = Callable[[Array], tuple[str, SparseMatrix] | None]


@dataclass
class Linear:
    """A product with constant weights, and the nodes after it that it has taken in."""

    name: str
    x: ir.Value
    weights: Array  # [outputs, inputs]
    bias: Array | None
    output: ir.Value

    @classmethod
    def of(cls, node: ir.Node) -> "Linear | None":
        if not is_a(node, "MatMul", "Gemm"):
            return None
        x, matrix, c = inputs_of(node, 3)
        if (weights := constant(matrix)) is None or weights.ndim != 2:
            return None
        if weights.dtype != np.float32 or not weights.size or attribute(node, "transA", 0):
            return None
        weights = weights if attribute(node, "transB", 0) else weights.T
        self = cls(node.name or "", x, weights, None, node.outputs[0])
        if (attribute(node, "alpha", 1), attribute(node, "beta", 1)) != (1, 1):
            return None
        if c is not None:
            return self if self.take_bias(c) else None
        if (add := only_reader(self.output, "Add")) and self.take_bias(
            other_input(add, self.output)
        ):
            self.output = add.outputs[0]
        return self

    def take_bias(self, value: ir.Value | None) -> bool:
        bias = constant(value)
        if self.bias is not None or bias is None or bias.shape != self.weights.shape[:1]:
            return False
        self.bias = bias
        return True


def projections(node: ir.Node, layers: dict[ir.Value, Linear]) -> list[Linear] | None:
    """The three layers of one input that an attention node has to itself."""
    if not is_a(node, "MultiHeadAttention") or len(node.inputs) > 6:
        return None
    query, key, value, bias = inputs_of(node, 4)
    three = [layers[one] for one in (query, key, value) if one in layers]
    if bias is not None or len(three) != 3 or len(node.outputs) != 1:
        return None
    is_alike = len({(layer.x, layer.weights.shape) for layer in three}) == 1
    return (
        three if is_alike and all(only_reader(one.output, node.op_type) for one in three) else None
    )


def joined_bias(layers: Sequence[Linear]) -> Array:
    return np.concatenate(
        [np.zeros(len(one.weights), np.float32) if one.bias is None else one.bias for one in layers]
    )


def linear_layers(graph: ir.Graph) -> dict[ir.Value, Linear]:
    """By their outputs."""
    return {layer.output: layer for layer in map(Linear.of, graph) if layer}


class _Rewriter:
    def __init__(self, model: ir.Model, compress: Compressor) -> None:
        self.editor, self._compress = Editor(model), compress
        self.layers = 0

    def _add(
        self,
        kind: str,
        layers: Sequence[Linear],
        before: ir.Node,
        residual: ir.Value | None = None,
        **attributes: Any,
    ) -> Sequence[ir.Value] | None:
        """A node for the layers, one above the other, if all are 2:4 and stored alike."""
        found = [one for one in map(self._compress, (each.weights for each in layers)) if one]
        if len(found) < len(layers) or len({(m._quantization, m.dtype) for _, m in found}) > 1:
            return None
        name, first = found[0][0] or layers[0].name or kind, found[0][1]
        parts = map(np.concatenate, zip(*(matrix._parts() for _, matrix in found), strict=True))
        stored = dict(zip(("values", "metadata", "scales"), parts, strict=False))
        if any(layer.bias is not None for layer in layers):
            stored["bias"] = joined_bias(layers)
        if first._quantization:
            attributes |= first._quantization._asdict()
        constants = [
            self.editor.constant(f"{name}.{part}", stored[part]) if part in stored else None
            for part in ("values", "metadata", "scales", "bias")
        ]
        self.layers += len(layers)
        inputs = [layers[0].x, *constants, residual]
        return self.editor.add(
            f"{DOMAIN}:{kind}",
            inputs,
            before,
            name,
            len(layers),
            version=VERSION,
            columns=first.shape[1],
            **attributes,
        )

    def _query_key_value(self, three: Sequence[Linear], node: ir.Node) -> Sequence[ir.Value] | None:
        return self._add("SparseQueryKeyValue", three, node, heads=attribute(node, "num_heads"))

    def attention(self, node: ir.Node, layers: dict[ir.Value, Linear]) -> None:
        if (three := projections(node, layers)) and (outputs := self._query_key_value(three, node)):
            for index, output in enumerate(outputs):
                node.replace_input_with(index, output)

    def attention_with_weights(self, node: ir.Node) -> None:
        """The runtime's Attention has the three layers inside it. Its other operator does not."""
        x, matrix, biases, mask, past, attention_bias = inputs_of(node, 6)
        weights, bias = constant(matrix), constant(biases)
        known = {"num_heads", "scale", "mask_filter_value", "unidirectional"}
        if weights is None or bias is None or weights.dtype != np.float32 or past is not None:
            return
        if node.attributes.keys() - known or len(node.outputs) != 1:
            return
        thirds = zip(np.split(weights.T, 3), np.split(bias, 3), strict=True)
        three = [Linear(node.name or "", x, *third, node.outputs[0]) for third in thirds]
        if outputs := self._query_key_value(three, node):
            settings = {name: one.value for name, one in node.attributes.items()}
            inputs = [*outputs, None, mask, attention_bias]
            [output] = self.editor.add(f"{RUNTIME}:MultiHeadAttention", inputs, node, **settings)
            self.editor.replace(node.outputs[0], output)

    def linear(self, layer: Linear) -> None:
        residual, attributes = None, {}
        add, shape = only_reader(layer.output, "Add"), sizes_of(layer.output)
        if add and shape and shape == sizes_of(other_input(add, layer.output)):
            residual, layer.output = other_input(add, layer.output), add.outputs[0]
        after = only_reader(layer.output, *_ACTIVATIONS)
        x, bias = inputs_of(after, 2) if after else (None, None)
        if after and x is layer.output and (bias is None or layer.take_bias(bias)):
            is_tanh = attribute(after, "approximate") == "tanh"
            attributes["activation"] = "gelu_tanh" if is_tanh else _ACTIVATIONS[after.op_type]
            layer.output = after.outputs[0]
        last = layer.output.producer()
        assert last is not None
        if outputs := self._add("SparseLinear", [layer], last, residual, **attributes):
            self.editor.replace(layer.output, outputs[0])


def use_sparse_layers(model: ir.Model, compress: Compressor) -> int:
    """Gives the number of layers that it has replaced."""
    rewriter, layers = _Rewriter(model, compress), linear_layers(model.graph)
    for node in list(model.graph):
        if is_a(node, "Attention") and node.domain == RUNTIME:
            rewriter.attention_with_weights(node)
        else:
            rewriter.attention(node, layers)
    rewriter.editor.finish()
    # Each is looked at anew, since a replaced value may have been its input or its residual.
    for node in list(model.graph):
        if layer := Linear.of(node):
            rewriter.linear(layer)
    rewriter.editor.finish()
    return rewriter.layers


def round_inputs(model: ir.Model) -> None:
    """Of every quantized layer."""
    for node in model.graph:
        if node.domain == DOMAIN and "bits" in node.attributes:
            node.attributes.add(ir.AttrInt64("quantize_inputs", 1))
