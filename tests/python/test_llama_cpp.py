"""The plug-in inside llama.cpp's unchanged programs. This build of them has a BLAS back end."""

import concurrent.futures
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import _random_llama
import gguf
import httpx2
import numpy as np
import pytest
from _llama_cpp import DIVERGENCE, Programs

import twofour
from twofour._hosts.gguf_files import SPOILT, inspect_gguf

pytestmark = pytest.mark.llama

ROOT = Path(__file__).parents[2]
LLAMA_CPP = ROOT / "build/llama.cpp"
TEXT = ROOT / "LICENSE"
SHORT = "-c", 128, "--chunks", 2, "-t", 2  # long enough for BLAS to want the products
TINY = _random_llama.Sizes(blocks=2, width=256, inner=512)
# Of two roundings of the inputs. The test of an adapter shows what a changed layer gives.
CLOSE = 1e-3


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    if not (LLAMA_CPP / "programs/.done").exists():
        pytest.skip("llama.cpp is not installed: run make test-llama")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        built = python("-m", "twofour", "plugin", "ggml", "--source", LLAMA_CPP / "source").strip()
        assert twofour.plugin("ggml") == built
    return Programs(LLAMA_CPP / "programs/bin", built)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    _random_llama.write(path := tmp_path_factory.mktemp("tiny") / "tiny.gguf", TINY, True)
    return path


def assert_same_answers(programs, model, took, *options):
    output = programs.divergence(model, TEXT, *SHORT, *options)
    lines = re.findall("twofour: .*", output.logged)
    assert len(lines) == 1 and lines[0].startswith(f"twofour: took {took} of "), lines
    assert output.figure(DIVERGENCE) < CLOSE
    return lines[0]


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0", "Q6_K", "Q4_0", "Q3_K_S"])
def test_each_type_that_keeps_the_pattern_is_taken(programs, tiny, kind):
    model = programs.quantized(tiny, kind)
    line = assert_same_answers(programs, model, 14)
    assert line.endswith("; left 1 not 2:4 (output.weight)")
    taken = [tensor for tensor in inspect_gguf(model) if tensor.reason is None]
    assert len(taken) == 14
    assert f" {sum(tensor.held_bytes for tensor in taken) / 2**20:.1f} MiB in place" in line


@pytest.mark.parametrize("kind", ["Q2_K", "Q4_K_S", "Q5_K_S"])
def test_the_other_k_types_spoil_it(programs, tiny, kind):
    model = programs.quantized(tiny, kind)
    tensors = [tensor for tensor in inspect_gguf(model) if tensor.name.startswith("blk.")]
    assert {tensor.reason for tensor in tensors if tensor.type == kind[:4]} == {SPOILT}
    line = assert_same_answers(programs, model, sum(tensor.reason is None for tensor in tensors))
    assert f"of type q{kind[1:4]}" in line

    _random_llama.write(dense := tiny.with_name("dense.gguf"), TINY, False)
    assert SPOILT not in {tensor.reason for tensor in inspect_gguf(programs.quantized(dense, kind))}


@pytest.mark.parametrize("options", [(), ("--no-mmap",)])
def test_a_tensor_with_one_dense_group_runs_as_before(programs, tiny, tmp_path, options):
    model = shutil.copy(tiny, tmp_path / "nearly.gguf")
    tensors = {tensor.name: tensor.data for tensor in gguf.GGUFReader(model, "r+").tensors}
    tensors["blk.1.ffn_down.weight"][-1, -4:] = 3
    assert "left 2 not 2:4" in assert_same_answers(programs, model, 13, *options)


@pytest.mark.parametrize("is_sparse", [True, False])
def test_experts(programs, tmp_path, is_sparse):
    _random_llama.write(model := tmp_path / "experts.gguf", TINY._replace(experts=2), is_sparse)
    assert_same_answers(programs, programs.quantized(model, "Q4_0"), 14 * is_sparse)


def test_a_lora_adapter_still_counts(programs, tiny, tmp_path):
    writer = gguf.GGUFWriter(adapter := tmp_path / "adapter.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    for part, shape in (("a", (4, TINY.width)), ("b", (TINY.inner, 4))):
        values = np.random.default_rng(0).standard_normal(shape, np.float32) / 8
        writer.add_tensor(f"blk.0.ffn_up.weight.lora_{part}", values)
    _random_llama.finish(writer)
    assert_same_answers(programs, tiny, 14, "--lora", adapter)

    common = "perplexity", "-m", tiny, "-f", TEXT, *SHORT, "--kl-divergence-base", tmp_path / "base"
    programs.run(*common)
    assert (
        programs.run(*common, "--kl-divergence", "--lora", adapter).figure(DIVERGENCE) > 10 * CLOSE
    )


@pytest.mark.parametrize("is_sparse", [True, False])
def test_no_second_copy_stays_in_memory(programs, tmp_path, is_sparse):
    _random_llama.write(model := tmp_path / "m.gguf", _random_llama.Sizes(8, 512, 4096), is_sparse)
    saved = sum(tensor.nbytes - tensor.held_bytes for tensor in inspect_gguf(model))
    assert (saved > 40e6) == is_sparse

    def resident_bytes(own):
        with Server(own, model, tmp_path / "s.sock") as server:
            server.post("completion", prompt=[3, 4], n_predict=1, grammar='root ::= "a"')
            pages = Path(f"/proc/{server.process.pid}/statm").read_text().split()[1]
            return int(pages) * 4096

    assert resident_bytes(programs) < resident_bytes(programs.stock) - saved + 15e6


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("API_VERSION 2", "API_VERSION 9", "its back ends' API is version 2, not 9"),
        ("// tensor data access", "void (*other)();", "its ggml_backend_buffer differs"),
    ],
)
def test_other_private_structures_are_refused(
    programs, tiny, tmp_path, monkeypatch, old, new, reason
):
    shutil.copytree(LLAMA_CPP / "source/ggml", tmp_path / "ggml")
    header = tmp_path / "ggml/src/ggml-backend-impl.h"
    header.write_text(header.read_text().replace(old, new))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    other = programs._replace(plugin=twofour.plugin("ggml", source=tmp_path))
    output = other.divergence(tiny, TEXT, *SHORT)
    assert "built for ggml 0.11.1, and this is ggml 0.12.0" in output.logged
    assert reason in output.logged and "twofour: took" not in output.logged
    assert output.figure(DIVERGENCE) < CLOSE


class Server:
    def __init__(self, programs, model, socket, *options):
        socket.unlink(missing_ok=True)
        self.log = socket.with_suffix(".log")
        command = programs.command(
            "server", "-m", model, "--host", socket, "-t", 2, "-c", 1024, *options
        )
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, env=programs.environment, stdout=log, stderr=log
            )
        transport = httpx2.HTTPTransport(uds=str(socket))
        self.client = httpx2.Client(transport=transport, base_url="http://localhost", timeout=300)
        self.socket = socket

    def __enter__(self):
        while not (self.socket.exists() and self.client.get("health").is_success):
            assert self.process.poll() is None, self.log.read_text()
            time.sleep(0.1)
        return self

    def __exit__(self, *_):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def post(self, path, **request):
        return self.client.post(path, json=request | {"temperature": 0}).raise_for_status().json()


def test_from_a_hub_name_to_parallel_answers(programs, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        twofour.checkpoint.inspect(name)
    except OSError as error:
        pytest.skip(f"the Hub does not give {name}: {error}")
    # Without calibration a model this small survives the pruning of only a few layers.
    some = "--exclude", "*", "--include", "*.layers.1[2-5].mlp.*", "--method", "magnitude"
    python("-m", "twofour", "prune", name, "-o", tmp_path / "a", *some)
    python("-m", "twofour", "export", tmp_path / "a", "-o", tmp_path / "plain")
    python(
        LLAMA_CPP / "source/convert_hf_to_gguf.py",
        tmp_path / "plain",
        "--outfile",
        tmp_path / "m.gguf",
    )
    model = programs.quantized(tmp_path / "m.gguf", "Q8_0")
    assert json.loads(python("-m", "twofour", "inspect", model, "--json"))["taken"] == 12

    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    with Server(programs, model, tmp_path / "s.sock", "--parallel", 3) as server:

        def ask(country):
            question = {"role": "user", "content": f"What is the capital of {country}?"}
            reply = server.post("v1/chat/completions", messages=[question], max_tokens=9)
            return reply["choices"][0]["message"]["content"]

        with concurrent.futures.ThreadPoolExecutor() as pool:
            answers = list(pool.map(ask, capitals))
    assert all(city in answer for city, answer in zip(capitals.values(), answers, strict=True)), (
        answers
    )
    assert "twofour: took 12 of " in server.log.read_text()
