"""`twofour export --format onnx`, and sentence-transformers on either back end."""

import collections
import json

import numpy as np
import onnx
import onnx_ir
import onnxruntime
import pytest
import sentence_transformers as library
import torch

import tiny
import twofour
from twofour import checkpoint
from twofour._hosts.onnx import dense_int8, sessions
from twofour.checkpoint._source import open_source
from twofour.torch import SparseLinear, export_onnx
from twofour.torch._export.onnx import dense_graph, open_encoder

IDS = torch.tensor([[5, 17, 3, 42, 8, 11, 60, 9, 9], [4, 2, 3, 4, 5, 1, 1, 1, 1]])


def with_biases(model):
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data.normal_(0, 0.3)
    return model


def saved(name, folder, **settings):
    model = with_biases(tiny.built(name, **settings))
    return tiny.saved_with_tokenizer(model, folder, marks=True, pad_token="<unk>")


def kinds_of_node(folder):
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    return collections.Counter(node.op_type for node in graph.node)


@pytest.mark.parametrize(
    ("name", "settings", "options"),
    [
        ("BertForQuestionAnswering", {}, {}),
        ("RobertaForTokenClassification", {"hidden_act": "gelu_new"}, {"quantize": "int8"}),
        ("DistilBertForSequenceClassification", {"hidden_dim": 64}, {"quantize": "int4"}),
        ("MPNetModel", {}, {"dtype": "bfloat16"}),
        ("ViTForImageClassification", {"image_size": 32, "patch_size": 8}, {"dtype": "float16"}),
    ],
)
def test_each_architecture_is_fused_and_gives_pytorchs_results(name, settings, options, tmp_path):
    checkpoint.prune(saved(name, tmp_path / "in", **settings), tmp_path / "small", **options)
    result = export_onnx(tmp_path / "small", tmp_path / "out", quantize_inputs=False, measure=False)
    kinds = kinds_of_node(tmp_path / "out")
    assert (kinds["SparseQueryKeyValue"], kinds["MultiHeadAttention"]) == (2, 2)
    assert kinds["SparseLinear"] >= 6 and result.layers >= 12
    assert not kinds.keys() & {"Softmax", "Erf", "Gelu", "BiasGelu", "FastGelu"}

    inputs = {"input_ids": IDS, "attention_mask": (IDS != 1).long()}
    if name.startswith("ViT"):
        inputs = {"pixel_values": torch.randn(5, 3, 32, 32)}
    with torch.no_grad():
        expected = twofour.load(tmp_path / "small", dtype=torch.float32)(**inputs)
    given = twofour.load(tmp_path / "out")(**inputs)
    torch.testing.assert_close(dict(given), dict(expected), rtol=1e-4, atol=1e-4)
    assert str(tmp_path.parent).encode() not in (tmp_path / "out/model.onnx").read_bytes()
    assert b"site-packages" not in (tmp_path / "out/model.onnx").read_bytes()


def test_a_mask_that_hides_more_than_padding_is_kept(tmp_path):
    checkpoint.prune(
        saved("BertModel", tmp_path / "in", is_decoder=True, use_cache=False), tmp_path / "small"
    )
    export_onnx(tmp_path / "small", tmp_path / "out", measure=False)
    model = twofour.load(tmp_path / "out")
    torch.testing.assert_close(model(IDS)[0][:, :4], model(IDS[:, :4])[0], rtol=1e-4, atol=1e-4)


def test_an_embedder_keeps_its_modules_prompts_and_pooling(tmp_path, command, monkeypatch):
    modules = library.sentence_transformer.modules
    first = modules.Transformer(str(saved("BertModel", tmp_path / "bert")), max_seq_length=8)
    dense = library.SentenceTransformer(
        modules=[first, modules.Pooling(32, "max"), modules.Dense(32, 8), modules.Normalize()],
        prompts={"query": "w1 w2 "},
        device="cpu",
    )
    dense.save(str(tmp_path / "in"))
    checkpoint.prune(tmp_path / "in", small := tmp_path / "small", quantize="int8")
    monkeypatch.setattr("twofour.torch._export.onnx._ROUNDS", 2)
    code, out, _ = command(
        "export", small, "-o", served := tmp_path / "served", "--format", "onnx", "--json"
    )
    result = json.loads(out)
    assert (code, result["quantize_inputs"]) == (0, True)
    assert result["outputs"] == ["last_hidden_state", "sentence_embedding"]
    assert 1e-4 < result["error"] < 0.1 and result["dense_int8_error"] < 0.3
    assert [one["speedup"] > 0 for one in result["speeds"]] == [True] * 3
    assert "register_custom_ops_library" in (served / "README.md").read_text()

    checkpoint.export(small, tmp_path / "plain")
    texts = tiny.sentences(20)
    plain = library.SentenceTransformer(str(tmp_path / "plain"), device="cpu")
    expected = plain.encode(texts, prompt_name="query")
    assert np.abs(expected - plain.encode(texts)).max() > 0.2
    for folder, tolerance in ((small, 1e-4), (served, 0.1)):
        model = twofour.load(folder, model_class=library.SentenceTransformer)
        assert isinstance(model, library.SentenceTransformer) and model.max_seq_length == 8
        np.testing.assert_allclose(
            model.encode(texts, prompt_name="query"), expected, atol=tolerance
        )
    tokens = model.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    pooled = twofour.load(served)(**tokens).sentence_embedding
    np.testing.assert_allclose(pooled, model.encode(texts), atol=1e-3)


def test_a_cross_encoder(tmp_path):
    folder = saved("BertForSequenceClassification", tmp_path / "in", num_labels=1)
    checkpoint.prune(folder, tmp_path / "small")
    checkpoint.export(tmp_path / "small", tmp_path / "plain")
    export_onnx(tmp_path / "small", tmp_path / "served", measure=False)
    pairs = list(zip(tiny.sentences(6), tiny.sentences(6, 1), strict=True))
    expected = library.CrossEncoder(str(tmp_path / "plain"), device="cpu").predict(pairs)
    for name in ("small", "served"):
        model = twofour.load(tmp_path / name, model_class=library.CrossEncoder)
        assert any(isinstance(one, SparseLinear) for one in model.modules()) == (name == "small")
        np.testing.assert_allclose(model.predict(pairs), expected, atol=1e-4)


def test_a_wrong_graph_is_never_reported_as_written(tmp_path, monkeypatch):
    checkpoint.prune(saved("BertModel", tmp_path / "in", num_hidden_layers=1), tmp_path / "small")
    monkeypatch.setitem(twofour._hosts.onnx.layers._ACTIVATIONS, "Gelu", "relu")
    monkeypatch.setitem(twofour._hosts.onnx.layers._ACTIVATIONS, "BiasGelu", "relu")
    with pytest.raises(ArithmeticError, match="from the original's, so nothing was written"):
        export_onnx(tmp_path / "small", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "small"]


def test_refusals(gpt2, tmp_path, command):
    checkpoint.prune(gpt2, small := tmp_path / "small")
    for model, more, words in [
        (gpt2, (), "is not a twofour checkpoint"),
        (small, (), "is not an encoder of text or images"),
        (small, ("--quantize-inputs",), "quantized"),
        (small, ("--dtype", "float16"), "keeps the checkpoint's types"),
        (small, ("--format", "gguf"), "expected safetensors or onnx"),
    ]:
        assert (
            words in command("export", model, "-o", tmp_path / "out", "--format", "onnx", *more)[0]
        )
    assert not (tmp_path / "out").exists()


def test_the_peer_is_right_on_its_largest_products(tmp_path):
    layer = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> '
        "layer (float[4, 64] x) => (float[4, 32] y) { y = MatMul(x, w) }"
    )
    layer.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 32), "f4"), "w"))
    dense_int8.write_int8(onnx_ir.from_proto(layer), path := tmp_path / "int8.onnx")
    [y] = sessions.open_session(path, 1).run(None, {"x": np.ones((4, 64), "f4")})
    np.testing.assert_allclose(y, 64, rtol=1e-5)


def test_the_peer_runs_with_and_without_fused_norms(tmp_path, monkeypatch):
    dense = dense_graph(open_encoder(open_source(saved("BertModel", tmp_path / "in"))))
    usual, loaded = onnxruntime.SessionOptions, []

    def keeping_the_graph():
        loaded.append(tmp_path / str(len(loaded)))
        loaded[-1].mkdir()
        options = usual()
        options.optimized_model_filepath = str(loaded[-1] / "model.onnx")
        return options

    monkeypatch.setattr(onnxruntime, "SessionOptions", keeping_the_graph)
    for path in dense_int8.write_both(dense, tmp_path):
        sessions.open_peers(path, 1)
    assert ["SkipLayerNormalization" in kinds_of_node(one) for one in loaded] == [True, False] * 2
