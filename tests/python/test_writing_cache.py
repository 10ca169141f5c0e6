"""The cache that self-written text is made with, and its own attention."""

import pytest
import torch

import tiny
from twofour.torch._running import cache
from twofour.torch._running.weights import evaluating

POSITIONS = 40  # past its first room


@pytest.mark.parametrize(
    ("name", "settings", "own_layers"),
    [
        ("LlamaForCausalLM", {"num_key_value_heads": 2}, 2),
        ("GPT2LMHeadModel", {"scale_attn_by_inverse_layer_idx": True}, 2),
        ("Gemma3ForCausalLM", {"sliding_window": 8, "sliding_window_pattern": 2}, 1),
        ("LlamaForCausalLM", {"attn_implementation": "eager"}, 0),
    ],
)
def test_token_by_token_gives_the_logits_of_the_whole_text(name, settings, own_layers, monkeypatch):
    model = tiny.built(name, **settings)
    calls, attend = [], cache._attend
    monkeypatch.setattr(cache, "_attend", lambda *given: calls.append(1) or attend(*given))
    tokens = torch.randint(97, (3, POSITIONS), generator=torch.Generator().manual_seed(0))
    kept = cache.roomy_cache(model.config, POSITIONS, torch.float32)
    with evaluating(model):
        steps = [model(one, cache=kept, use_cache=True) for one in tokens.split(1, 1)]
        whole = model(tokens).logits
    logits = torch.cat([step.logits for step in steps], 1)
    assert type(logits) is torch.Tensor
    torch.testing.assert_close(logits, whole, atol=1e-4, rtol=1e-4)
    assert len(calls) == own_layers * POSITIONS
