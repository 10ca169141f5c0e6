"""`twofour compress` of ONNX files that were written elsewhere."""

import collections
import json

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import tiny
from onnx_runtime import graphs

W = {name: graphs.pruned(16, 16, seed) for seed, name in enumerate("abc")}


def rewritten(command, folder, nodes, constants, shape=("batch", 16), outputs=("y",)):
    """Checks the new file against the old one, and counts its kinds of node."""
    model = graphs.model(nodes, constants, {"x": shape}, dict.fromkeys(outputs, shape))
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "in.onnx")
    code, out, err = command("compress", folder / "in.onnx", "-o", folder / "out.onnx", "--json")
    assert code == 0 and json.loads(out)["error"] < 1e-5, err
    x = {"x": tiny.weights(*(size if isinstance(size, int) else 5 for size in shape), seed=9)}
    results = (graphs.session(folder / name).run(outputs, x) for name in ("out.onnx", "in.onnx"))
    np.testing.assert_allclose(*results, atol=1e-5)
    return collections.Counter(node.op_type for node in onnx.load(folder / "out.onnx").graph.node)


def test_biases_activations_and_residuals_join_their_layers(command, tmp_path):
    nodes = [
        make_node("MatMul", ["x", "a"], ["t0"]),
        make_node("Add", ["bias", "t0"], ["t1"]),
        make_node("Relu", ["t1"], ["t2"]),
        make_node("Gemm", ["t2", "b", "bias"], ["t3"], transB=1),
        make_node("Add", ["t3", "t2"], ["y"]),
    ]
    constants = {"a": W["a"].T, "b": W["b"], "bias": tiny.weights(16)}
    assert rewritten(command, tmp_path, nodes, constants) == {"SparseLinear": 2}


def test_what_has_another_use_or_meaning_stays(command, tmp_path):
    nodes = [
        make_node("MatMul", ["x", "a"], ["z"]),
        make_node("Relu", ["z"], ["t0"]),  # z is an output too
        make_node("Gemm", ["t0", "a"], ["t1"], alpha=0.5),
        make_node("MatMul", ["t1", "dense"], ["t2"]),
        make_node("MatMul", ["t2", "a"], ["t3"]),
        make_node("Add", ["t3", "row"], ["t4"]),  # it is repeated over the batch
        make_node("MatMul", ["t4", "a"], ["t5"]),
        make_node("Add", ["t5", "t5"], ["y"]),
    ]
    constants = {"a": W["a"].T, "dense": tiny.weights(16, 16) / 4, "row": tiny.weights(1, 16)}
    kinds = rewritten(command, tmp_path, nodes, constants, outputs=("y", "z"))
    assert kinds == {"SparseLinear": 3, "Relu": 1, "Gemm": 1, "MatMul": 1, "Add": 2}


def test_two_layers_that_are_added(command, tmp_path):
    nodes = [
        make_node("MatMul", ["x", "a"], ["t0"]),
        make_node("MatMul", ["x", "b"], ["t1"]),
        make_node("Add", ["t0", "t1"], ["y"]),
    ]
    assert rewritten(command, tmp_path, nodes, {"a": W["a"].T, "b": W["b"].T}) == {
        "SparseLinear": 2
    }


@pytest.mark.parametrize("causal", [0, 1])
def test_the_runtimes_attention_gives_up_its_weights(command, tmp_path, causal):
    node = make_node(
        "Attention",
        ["x", "w", "bias"],
        ["y"],
        domain="com.microsoft",
        num_heads=2,
        unidirectional=causal,
    )
    constants = {"w": np.concatenate([one.T for one in W.values()], 1), "bias": tiny.weights(48)}
    kinds = rewritten(command, tmp_path, [node], constants, ("batch", "length", 16))
    assert kinds == {"SparseQueryKeyValue": 1, "MultiHeadAttention": 1}


def test_refusals_name_the_cause_and_leave_nothing(command, tmp_path):
    def saved(name, weights):
        model = graphs.model(
            [make_node("MatMul", ["x", "w"], ["y"])], {"w": weights}, {"x": [1, 16]}, {"y": [1, 16]}
        )
        onnx.save(model, tmp_path / name)
        return (tmp_path / name).read_bytes()

    (tmp_path / "cut.onnx").write_bytes(saved("good.onnx", W["a"].T)[:300])
    (tmp_path / "empty.onnx").touch()
    saved("dense.onnx", tiny.weights(16, 16))
    before = tiny.contents(tmp_path)
    for name, output, words in [
        ("dense.onnx", "out", "no layer with float32 weights that are 2:4"),
        ("dense.onnx", "out.onnx", "no layer with float32 weights that are 2:4"),
        ("cut.onnx", "out", "is damaged, or no ONNX file"),
        ("empty.onnx", "out", "is damaged, or no ONNX file"),
        ("missing.onnx", "out", "does not exist"),
        ("good.onnx", "good.onnx", "already exists"),
    ]:
        assert words in command("compress", tmp_path / name, "-o", tmp_path / output)[0]
    assert tiny.contents(tmp_path) == before
    assert command("compress", tmp_path / "good.onnx", "-o", tmp_path / "out")[0] == 0
    assert graphs.session(tmp_path / "out/model.onnx").get_outputs()[0].name == "y"
