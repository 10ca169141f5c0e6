"""An encoder-decoder's decoder reads what it has written so far, so it has to write first."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from twofour.torch._data.padding import without_padding
from twofour.torch._data.tasks import Task, task_of
from twofour.torch._models.wrappers import is_transformers_model
from twofour.torch._running.generation import generate
from twofour.torch._running.weights import Progress, Weights, streamed_blocks

MOST_WRITTEN = 128  # tokens
_GIVEN = {"decoder_input_ids", "decoder_inputs_embeds", "labels"}


def _written(weights: Weights, batch: Mapping[str, Any]) -> dict[str, Any]:
    rows = [row[:-1] for row in generate(weights, batch, MOST_WRITTEN)]
    ids, mask = (pad_sequence(one, True) for one in (rows, list(map(torch.ones_like, rows))))
    return {**batch, "decoder_input_ids": ids, "decoder_attention_mask": mask}


def _shifted(model: Any, batch: Mapping[str, Any]) -> Any:
    """Without a head to write with, it reads its own input, behind the start token."""
    if "decoder_input_ids" not in inspect.signature(model.forward).parameters:
        return batch
    start = getattr(model.config, "decoder_start_token_id", None) or 0
    inputs = batch[model.main_input_name]
    ids = inputs[:, :-1] if "input_ids" in batch else torch.zeros(len(inputs), 0, dtype=torch.long)
    return {**batch, "decoder_input_ids": functional.pad(ids, (1, 0), value=start)}


def _needs_any(model: Any) -> bool:
    """With any other head it makes them itself."""
    has_decoder = is_transformers_model(model) and model.config.is_encoder_decoder
    return has_decoder and task_of(model) in (Task.TRANSDUCE, Task.EMBED)


def lacks_decoder_inputs(model: Any, batch: Any) -> bool:
    return _needs_any(model) and isinstance(batch, Mapping) and not batch.keys() & _GIVEN


def completed(weights: Weights, batch: Any) -> Any:
    """The batch, with the dense model's own output if it lacks one. That may have padding."""
    model: Any = weights.model
    if not lacks_decoder_inputs(model, batch):
        return batch
    return _written(weights, batch) if model.can_generate() else _shifted(model, batch)


def with_decoder_inputs(
    weights: Weights, batches: Sequence[Any], progress: Progress | None
) -> list[Any]:
    """The batches completed, with no padding. To be called inside `evaluating(model)`."""
    if not _needs_any(weights.model):
        return list(batches)
    parts = []
    with weights.running(streamed_blocks(weights), {}):
        for done, batch in enumerate(batches):
            if progress:
                progress("writing the decoder's inputs", done / len(batches))
            if (whole := completed(weights, batch)) is batch:
                parts.append(batch)
                continue
            for part in without_padding(weights.model, whole):
                parts.append({k: v for k, v in part.items() if k != "decoder_attention_mask"})
    return parts
