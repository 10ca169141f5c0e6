"""`twofour inspect` on GGUF files, and `twofour plugin` where nothing needs building."""

import _random_llama
import gguf
import numpy as np
import pytest

import twofour
from twofour._hosts.gguf_files import SPOILT, inspect_gguf

DENSE = np.random.default_rng(0).standard_normal((64, 256), np.float32)
SPARSE = twofour.prune(DENSE)


def write(path, tensors):
    writer = gguf.GGUFWriter(path, "llama")
    for name, (values, kind) in tensors.items():
        kind = gguf.GGMLQuantizationType[kind]
        writer.add_tensor(name, gguf.quantize(values, kind), raw_dtype=kind)
    _random_llama.finish(writer)
    return path


def test_each_tensor_gets_its_reason_and_size(tmp_path):
    nearly = SPARSE.copy()
    nearly[-1, -3:] = 1
    cases = {
        "f16": (SPARSE, "F16", None),
        "bf16": (SPARSE, "BF16", None),
        "q8": (SPARSE, "Q8_0", None),
        "up_exps": (SPARSE.reshape(2, 32, 256), "Q4_0", None),
        "q5": (SPARSE, "Q5_0", "2:4, but Q5_0 has no kernel"),
        "offset": (SPARSE, "Q4_1", SPOILT),
        "dense offset": (DENSE, "Q4_1", "not 2:4"),
        "dense": (DENSE, "Q4_0", "not 2:4"),
        "nearly": (nearly, "Q8_0", "2:4 but for 1 of its groups"),
        "token_embd.weight": (SPARSE, "F16", "not a layer's matrix"),
        "norm": (SPARSE[0], "F32", "not a layer's matrix"),
    }
    path = write(tmp_path / "m.gguf", {name: case[:2] for name, case in cases.items()})
    found = {tensor.name: tensor for tensor in inspect_gguf(path)}
    assert {n: t.reason for n, t in found.items()} == {n: case[2] for n, case in cases.items()}
    assert found["up_exps"].shape == (2, 32, 256)
    assert (found["q8"].nbytes, found["q8"].held_bytes) == (64 * 8 * 34, 64 * 8 * 22)
    assert found["dense"].held_bytes == found["dense"].nbytes


@pytest.mark.parametrize("kept", [0, 3, 40, 5000])
def test_a_file_that_was_cut_short_is_named(tmp_path, kept):
    path = write(tmp_path / "m.gguf", {"w": (SPARSE, "F16")})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"m\.gguf is not a whole GGUF file"):
        inspect_gguf(path)


def test_a_plugin_that_cannot_be_given_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="twofour plugin ggml --source"):
        twofour.plugin("ggml")
    with pytest.raises(ValueError, match=r"is not llama\.cpp's source"):
        twofour.plugin("ggml", source=tmp_path)
    with pytest.raises(ValueError, match="no plug-in for 'vllm'"):
        twofour.plugin("vllm")
