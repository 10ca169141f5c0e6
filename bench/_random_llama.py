"""A Llama of random weights as a GGUF file in F16. Its tokens are bytes, so its head is tiny."""

from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np

import twofour

_HEAD = 64
_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


class Sizes(NamedTuple):
    blocks: int
    width: int
    inner: int
    experts: int = 0


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write(path: Path, sizes: Sizes, is_sparse: bool) -> None:
    blocks, width, inner, experts = sizes
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_block_count(blocks)
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(width // _HEAD)
    writer.add_head_count_kv(width // _HEAD // 4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_expert_count(experts)
    writer.add_expert_used_count(min(experts, 2))
    writer.add_tokenizer_model("llama")
    writer.add_token_list(_TOKENS)
    writer.add_token_types([gguf.TokenType.CONTROL] * 3 + [gguf.TokenType.BYTE] * 256)

    def add(name: str, *shape: int, prunes: bool = is_sparse, dtype: type = np.float16) -> None:
        values = (
            random.standard_normal(shape, np.float32).reshape(-1, shape[-1]) * shape[-1] ** -0.5
        )
        values = twofour.prune(values) if prunes else values
        writer.add_tensor(f"{name}.weight", values.astype(dtype).reshape(shape))

    for name in ("token_embd", "output"):
        add(name, len(_TOKENS), width, prunes=False)
    norms = [f"blk.{block}.{part}" for block in range(blocks) for part in ("attn", "ffn")]
    for name in ("output", *norms):
        writer.add_tensor(f"{name}_norm.weight", np.ones(width, np.float32))
    stack, suffix = ((experts,), "_exps") if experts else ((), "")
    for block in range(blocks):
        for name, rows in (("q", width), ("k", width // 4), ("v", width // 4), ("output", width)):
            add(f"blk.{block}.attn_{name}", rows, width)
        for name, *shape in (("gate", inner, width), ("up", inner, width), ("down", width, inner)):
            add(f"blk.{block}.ffn_{name}{suffix}", *stack, *shape)
        if experts:
            add(f"blk.{block}.ffn_gate_inp", experts, width, prunes=False, dtype=np.float32)
    finish(writer)
