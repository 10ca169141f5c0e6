"""Small ONNX graphs, written by hand."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import tiny
import twofour


def model(nodes, constants, inputs, outputs):
    """`inputs` and `outputs` map names to shapes."""

    def described(shapes):
        return [
            helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items()
        ]

    tensors = [numpy_helper.from_array(np.asarray(a), name) for name, a in constants.items()]
    graph = helper.make_graph(nodes, "test", described(inputs), described(outputs), tensors)
    domains = {"": 18} | {node.domain: 1 for node in nodes if node.domain}
    opsets = [helper.make_opsetid(*one) for one in domains.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def session(model, threads=2):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.register_custom_ops_library(twofour.plugin("onnxruntime"))
    is_proto = isinstance(model, onnx.ModelProto)
    return onnxruntime.InferenceSession(model.SerializeToString() if is_proto else model, options)


def pruned(rows, cols, seed=0):
    return twofour.prune(tiny.weights(rows, cols, seed=seed) / np.float32(cols**0.5))


def layer(matrix, kind="SparseLinear", residual=False, changes=None, **attributes):
    """One of our nodes, named "the layer". `changes` add or replace constants."""
    constants = {"values": matrix.values, "metadata": matrix.metadata}
    settings = {"version": 1, "columns": matrix.shape[1]}
    if matrix.scales is not None:
        constants["scales"] = matrix.scales
        settings |= {"bits": matrix.bits, "group_size": matrix.group_size or 0}
    constants |= changes or {}
    names = [name * (name in constants) for name in ("values", "metadata", "scales", "bias")]
    outputs = ["y"] if kind == "SparseLinear" else ["q", "k", "v"]
    inputs = ["x", *names, *["residual"] * residual]
    node = helper.make_node(
        kind, inputs, outputs, "the layer", domain="twofour", **settings | attributes
    )
    return model(
        [node], constants, dict.fromkeys(["x", *["residual"] * residual]), dict.fromkeys(outputs)
    )
