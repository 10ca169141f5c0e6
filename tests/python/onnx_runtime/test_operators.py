"""The operator library, inside ONNX Runtime."""

import concurrent.futures
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tiny
import twofour
from onnx_runtime import graphs

STORED = Path(__file__).parents[2] / "data/onnx-v1/model.onnx"


def matrix(rows=24, cols=75, form=np.float32):
    weights = graphs.pruned(rows, cols)
    if form in (4, 8):
        return twofour.quantize(twofour.compress(weights), form, 32 if form == 4 else None)
    return twofour.compress(weights.astype(form))


@pytest.mark.parametrize("form", [np.float32, np.float16, ml_dtypes.bfloat16, 8, 4])
def test_each_type_of_weights_at_any_batch_and_length(form):
    s, bias = matrix(form=form), tiny.weights(24)
    session = graphs.session(graphs.layer(s, changes={"bias": bias}))
    for shape in [(75,), (1, 1, 75), (3, 16, 75), (2, 3, 70, 75), (0, 4, 75)]:
        x = tiny.weights(*shape)
        [y] = session.run(None, {"x": x})
        np.testing.assert_allclose(y, x @ s.to_dense().astype(float).T + bias, atol=1e-5)


@pytest.mark.parametrize("activation", ["relu", "gelu", "gelu_tanh"])
@pytest.mark.parametrize("bits", [8, 4])
def test_rounded_inputs_and_activations_are_the_librarys(activation, bits):
    s, x = matrix(form=bits), tiny.weights(2, 9, 75)
    x[..., 5] *= 300
    session = graphs.session(graphs.layer(s, activation=activation, quantize_inputs=1))
    expected = twofour.linear(x, s, activation=activation, quantize_inputs=True)
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], expected)


def test_the_residual_comes_before_the_activation():
    s, x, residual = matrix(), tiny.weights(5, 75), tiny.weights(5, 24)
    session = graphs.session(graphs.layer(s, residual=True, activation="relu"))
    [y] = session.run(None, {"x": x, "residual": residual})
    np.testing.assert_allclose(y, np.maximum(x @ s.to_dense().T + residual, 0), atol=1e-5)
    with pytest.raises(
        Exception, match=r"'the layer': the residual is \[1, 24\], expected \[5, 24\]"
    ):
        session.run(None, {"x": x, "residual": residual[:1]})


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (3, 401), (2, 0)])
def test_keys_and_values_leave_by_head(shape):
    s, x = matrix(36), tiny.weights(*shape, 75)
    session = graphs.session(graphs.layer(s, "SparseQueryKeyValue", heads=3))
    query, *others = np.split(x @ s.to_dense().T, 3, axis=2)
    expected = [query, *(one.reshape(*shape, 3, 4).transpose(0, 2, 1, 3) for one in others)]
    for given, wanted in zip(session.run(None, {"x": x}), expected, strict=True):
        np.testing.assert_allclose(given, wanted, atol=1e-5, strict=True)


def test_calls_at_once_give_what_one_thread_does():
    model = graphs.layer(matrix(384, 256, 8), "SparseQueryKeyValue", heads=4, quantize_inputs=1)
    alone, shared = graphs.session(model, 1), graphs.session(model, 3)
    inputs = [{"x": tiny.weights(2, 1 + 7 * i % 90, 256, seed=i)} for i in range(120)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: shared.run(None, one), inputs))
    for one, result in zip(inputs, results, strict=True):
        np.testing.assert_equal(result, alone.run(None, one))


def test_it_starts_no_thread(tmp_path):
    (tmp_path / "big.onnx").write_bytes(graphs.layer(matrix(2048, 2048)).SerializeToString())
    script = """
import os, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
options.register_custom_ops_library(sys.argv[1])
before = len(os.listdir("/proc/self/task"))
session = onnxruntime.InferenceSession(sys.argv[2], options)
session.run(None, {"x": numpy.ones((64, 2048), "f4")})
print(len(os.listdir("/proc/self/task")) - before, "libgomp" in open("/proc/self/maps").read())
"""
    done = tiny.python("-c", script, twofour.plugin("onnxruntime"), tmp_path / "big.onnx")
    assert done.stdout == "1 False\n", done.stderr  # the session's own


INT8 = matrix(form=8)


@pytest.mark.parametrize(
    ("s", "options", "words"),
    [
        (INT8, {"changes": {"metadata": np.full_like(INT8.metadata, 255)}}, "position"),
        (INT8, {"changes": {"metadata": INT8.metadata[:-1]}}, "metadata"),
        (INT8, {"changes": {"values": INT8.values[:, :-4]}}, "values"),
        (INT8, {"changes": {"values": INT8.values.ravel()}}, "values is not a matrix"),
        (INT8, {"changes": {"values": INT8.values.astype(np.int64)}}, "ONNX's type 7"),
        (INT8, {"changes": {"scales": INT8.scales * np.nan}}, "scale"),
        (INT8, {"changes": {"scales": INT8.scales[1:]}}, "scales"),
        (INT8, {"changes": {"bias": tiny.weights(23)}}, r"the bias is \[23\], expected \[24\]"),
        (INT8, {"columns": 2**40}, "1099511627776"),
        (INT8, {"columns": -1}, "'columns' is missing, or not positive"),
        (INT8, {"version": 2}, "needs a later twofour"),
        (INT8, {"bits": 0}, "go with the attribute 'bits'"),
        (INT8, {"bits": 4}, "4-bit values are not uint8"),
        (INT8, {"activation": "swish"}, "the activation is 'swish'"),
        (INT8, {"kind": "SparseQueryKeyValue", "heads": 5}, "24 rows are not three times 5 heads"),
        (matrix(8, 8), {"changes": {"values": np.full((8, 4), np.nan, "f4")}}, "NaN"),
        (matrix(), {"quantize_inputs": 1}, "needs quantized weights"),
    ],
)
def test_damage_gives_a_status_that_names_the_node(s, options, words):
    with pytest.raises(Exception, match=f"twofour: Sparse\\w+ node 'the layer': .*{words}"):
        graphs.session(graphs.layer(s, **options))


def test_a_bad_input_fails_only_its_own_call():
    session = graphs.session(graphs.layer(INT8, quantize_inputs=1))
    for x, words in [
        (tiny.weights(2, 74), "have 75 columns"),
        (np.full((2, 75), np.inf, "f4"), "infinite"),
    ]:
        with pytest.raises(Exception, match=f"'the layer': .*{words}"):
            session.run(None, {"x": x})
    assert session.run(None, {"x": tiny.weights(2, 75)})[0].shape == (2, 24)


def test_a_file_of_version_1_opens():
    expected = np.load(STORED.with_name("outputs.npy"))
    ids = np.array(tiny.TOKENS)
    inputs = {"input_ids": ids, "attention_mask": (ids < 60).astype(int), "token_type_ids": ids % 2}
    np.testing.assert_allclose(graphs.session(STORED).run(None, inputs)[0], expected, atol=1e-4)


def test_the_command_prints_the_librarys_path(command):
    code, out, _ = command("plugin", "onnxruntime")
    assert (code, Path(out.strip()).is_file()) == (0, True)
    assert "takes no source" in command("plugin", "onnxruntime", "--source", ".")[0]
