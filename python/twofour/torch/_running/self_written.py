"""A causal language model writes its own calibration text (Williams, Chrysostomou and Aletras,
arXiv 2410.17170): from the start-of-text token on, sampled at temperature 1."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from twofour import _core
from twofour.torch._running.arithmetic import fastest_type, operations_in, products_in
from twofour.torch._running.weights import Progress, Weights, evaluating, streamed_blocks

_CACHE_BYTES = 2**30
_MOST_SEQUENCES = 128
_BLANK = -1


def _first_token(model: Any) -> int:
    config = model.config.get_text_config()
    for name in ("bos_token_id", "eos_token_id"):
        token = getattr(config, name, None)
        token = token[0] if isinstance(token, list) and token else token
        if isinstance(token, int) and 0 <= token < config.vocab_size:
            return token
    raise ValueError("the model has no start-of-text token to write from: pass --calibration")


def sequences_at_once(model: Any, context: int, dtype: torch.dtype) -> int:
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", 1)
    share = (getattr(config, "num_key_value_heads", None) or heads) / heads
    each = 2 * config.num_hidden_layers * config.hidden_size * share * context * dtype.itemsize
    return int(max(16, min(_MOST_SEQUENCES, min(_CACHE_BYTES, _core.memory_limit() // 4) // each)))


def _fill(
    model: Any, tokens: torch.Tensor, draws: torch.Tensor, dtype: torch.dtype
) -> Iterator[int]:
    """Samples the blanks of `tokens`, by uniform `draws`. Yields each position."""
    from twofour.torch._running.cache import roomy_cache  # needs transformers

    length = tokens.shape[1]
    cache = roomy_cache(model.config, length, dtype)
    # transformers has renamed it.
    keyword = (
        "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    )
    for at in range(1, length):
        output = model(input_ids=tokens[:, at - 1 : at], use_cache=True, **{keyword: cache})
        if cache.get_seq_length() != at:
            raise ValueError(
                "this model keeps no key-value cache to write with: pass --calibration"
            )
        totals = output.logits[:, -1].float().softmax(-1).cumsum(-1)
        if not totals[:, -1].isfinite().all():
            raise ValueError("the model's own output is NaN or infinite: check its weights")
        drawn = torch.searchsorted(totals, draws[:, at : at + 1] * totals[:, -1:])[:, 0]
        tokens[:, at] = drawn.where(tokens[:, at] == _BLANK, tokens[:, at])
        yield at


def write_text(
    model: Any,
    device: torch.device,
    count: int,
    context: int,
    seed: int,
    progress: Progress | None,
    openings: Sequence[Sequence[int]] = (),
) -> torch.Tensor:
    """Tokens, as [count, context], with `openings` at the start of the first rows."""
    dtype = fastest_type(device)
    weights = Weights(model, device, dtype)
    draws = torch.rand(count, context, generator=torch.Generator().manual_seed(seed)).to(device)
    tokens = torch.full((count, context), _BLANK, device=device)
    tokens[:, 0] = _first_token(model)
    for row, opening in zip(tokens, openings, strict=False):
        row[: len(opening)] = row.new_tensor(opening[:context])
    rounds = -(-count // sequences_at_once(model, context, dtype))
    with (
        evaluating(model),
        weights.running(streamed_blocks(weights), {}),
        products_in(dtype, device),
        operations_in(dtype),
    ):
        groups = zip(tokens.tensor_split(rounds), draws.tensor_split(rounds), strict=True)
        for done, group in enumerate(groups):
            for position in _fill(model, *group, dtype):
                if progress:
                    progress("writing calibration text", (done + position / context) / rounds)
    return tokens.cpu()
