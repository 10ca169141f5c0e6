"""Runs a checkpoint and its reference side by side."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from twofour.checkpoint._locate import Model, PathName
from twofour.checkpoint._source import open_source
from twofour.checkpoint._tensors import SparseTensor
from twofour.torch._data.batches import Batch, Inputs
from twofour.torch._data.data import Data
from twofour.torch._data.decoder_inputs import MOST_WRITTEN, with_decoder_inputs
from twofour.torch._data.tasks import (
    Task,
    choose_context,
    classifies_text,
    is_causal,
    medium_of,
    task_of,
)
from twofour.torch._models.served import served_folder
from twofour.torch._running.arithmetic import find_device
from twofour.torch._running.blocks import call, find_blocks, first_tensor
from twofour.torch._running.deferred import Deferred, open_model
from twofour.torch._running.generation import generate
from twofour.torch._running.weights import Progress, Weights, evaluating, streamed_blocks
from twofour.torch._scoring.measures import MEASURES, Tally, measure_text
from twofour.torch._scoring.pairs import score_pairs
from twofour.torch._scoring.score import Score

_CONTEXT = 1024
_HELD_WEIGHTS = 2**28  # a larger model is read a block at a time, for each batch
_PROMPTS, _PROMPT_TOKENS, _NEW_TOKENS = 8, 64, 32
_TRANSDUCED = 32  # inputs


def _precision(weights: Weights) -> Any:
    """Tensor cores take 2:4 weights only in 16 bits, so that is how a GPU serves them."""
    if weights.device.type != "cuda":
        return contextlib.nullcontext()
    source = next(t.source for t in weights.originals.values() if isinstance(t, Deferred))
    types = {t.type_name for t in source.tensors.values() if isinstance(t, SparseTensor)}
    return torch.autocast(
        "cuda", torch.bfloat16 if "bfloat16" in types else torch.float16, bool(types)
    )


def _run(weights: Weights, batch: Batch) -> Any:
    inputs = {name: tensor for name, tensor in batch.items() if name != "labels"}
    with _precision(weights):
        result = call(weights.model, inputs, weights.to_device)
    if (output := first_tensor(result)) is None or not output.float().sum().isfinite():
        raise ValueError("the model's output is NaN or infinite")
    return result


def _prompts(batches: Sequence[Batch], task: Task) -> tuple[list[Batch], int]:
    """Inputs to write from, and how many tokens for each."""
    if task is Task.TRANSDUCE:
        counts = itertools.accumulate((len(b["decoder_input_ids"]) for b in batches), initial=0)
        first = (b for b, before in zip(batches, counts, strict=False) if before < _TRANSDUCED)
        return [
            {k: v for k, v in b.items() if k != "decoder_input_ids"} for b in first
        ], MOST_WRITTEN
    rows = [row for batch in batches for row in batch["input_ids"]]
    rows = sorted(rows, key=len, reverse=True)[:_PROMPTS]
    rows = [row for row in rows if 2 * len(row) > len(rows[0])]
    length = min(_PROMPT_TOKENS, len(rows[-1]) // 2)
    prompts = torch.stack([row[:length] for row in rows])
    return [{"input_ids": prompts}] if length else [], min(_NEW_TOKENS, length)


def _compare_writing(
    running: Sequence[Weights], batches: Sequence[Batch], special: set[int], tally: Tally
) -> None:
    task = task_of(tally.model)
    prompts, most = _prompts(batches, task)
    for batch in prompts:
        start = 0 if task is Task.TRANSDUCE else batch["input_ids"].shape[1]
        written = []
        for weights in running:
            with _precision(weights):
                written.append(generate(weights, batch, most))
        for rows in zip(*written, strict=True):
            texts = [[t for t in row[start:].tolist() if t not in special] for row in rows]
            measure_text(tally, texts, task is Task.TRANSDUCE)


def score(
    models: Sequence[Any],
    inputs: Inputs | None,
    batches: Sequence[Batch],
    device: torch.device,
    progress: Progress | None,
    held_weights: int = 0,
) -> Score:
    """Of a model from `open_model`, and of a second one as its reference. Without `inputs`, they
    are language models and the batches are tokens."""
    task, running = task_of(models[0]), [Weights(model, device) for model in models]
    tally = Tally(models[0], inputs.pooling if inputs else "")
    with evaluating(nn.ModuleList(models)), contextlib.ExitStack() as stack:
        batches = with_decoder_inputs(running[-1], batches, progress)
        for weights in running:
            is_small = sum(t.numel() for t in weights.originals.values()) <= held_weights
            blocks = [] if is_small else find_blocks(weights.model)
            stack.enter_context(
                weights.running(
                    streamed_blocks(weights, 2) if task is Task.TRANSDUCE else blocks, {}
                )
            )
        for done, batch in enumerate(batches):
            if progress:
                progress("scoring", done / len(batches))
            results = [_run(weights, batch) for weights in running]
            if len({getattr(first_tensor(result), "shape", None) for result in results}) > 1:
                raise ValueError(
                    "the reference is another kind of model: its outputs have another shape"
                )
            MEASURES[task](tally, results, batch)
        if len(models) == 2 and task in (Task.CONTINUE_TEXT, Task.TRANSDUCE):
            _compare_writing(running, batches, inputs.special_tokens if inputs else set(), tally)
    return tally.score()


def evaluate(
    model: Model,
    *,
    text: PathName | None = None,
    labelled: PathName | None = None,
    images: PathName | None = None,
    audio: PathName | None = None,
    pairs: PathName | None = None,
    column: str | Sequence[str] = (),
    reference: Model | None = None,
    context: int | None = None,
    max_tokens: int | None = None,
    device: str | torch.device = "cpu",
    quantize_inputs: bool = False,
    progress: Progress | None = None,
) -> Score:
    """Scores a model, dense or 2:4, on one of `text`, `labelled`, `images`, `audio` and `pairs`.

    A causal language model gets a perplexity and a text classifier an accuracy. On rated pairs, an
    embedder or cross-encoder gets Spearman's correlation. With `reference`, the dense original, any
    model is compared with that on what it is for. `quantize_inputs` is as in `load`.
    """
    media = (
        ("text", text),
        ("text", labelled),
        ("images", images),
        ("audio", audio),
        ("text", pairs),
    )
    if len(given := [(medium, name) for medium, name in media if name is not None]) != 1:
        raise ValueError(
            "give one of --text, --labelled, --pairs, --images and --audio to score on"
        )
    if max_tokens is not None and max_tokens < 2:
        raise ValueError(f"--max-tokens is {max_tokens}, but must be at least 2")
    [(medium, name)] = given
    data, chosen = Data(name, column, ("test", "validation", "dev")), find_device(device)
    names = [one for one in (model, reference) if one is not None]
    if pairs is not None:
        if context is not None or max_tokens is not None:
            raise ValueError("--pairs takes neither --context nor --max-tokens")
        return score_pairs(names, data, quantize_inputs, chosen, progress)
    if any(map(served_folder, names)):
        raise ValueError("an ONNX model is scored only on --pairs: score its checkpoint instead")
    sources = list(map(open_source, names))
    if quantize_inputs:
        sources[0] = sources[0].quantizing_inputs()
    models = [open_model(source) for source in sources]
    first = models[0]
    if medium_of(first) != medium:
        raise ValueError(f"{model} reads {medium_of(first)}: use --{medium_of(first)}")
    if (task_of(first), medium) != (task_of(models[-1]), medium_of(models[-1])):
        raise ValueError(
            f"the reference is another kind of model: a {task_of(models[-1]).value} "
            f"of {medium_of(models[-1])}"
        )
    if labelled is not None and not classifies_text(first):
        raise ValueError(f"{type(first).__name__} does not classify text: use --text")
    if labelled is not None and task_of(first) is Task.RANK:
        raise ValueError("the model gives a number, not a class, so it has no accuracy: use --text")
    if reference is None and labelled is None and not is_causal(first):
        raise ValueError(
            f"{model} is not a causal language model, so it has no perplexity: pass --reference "
            "with its dense original, or --labelled"
        )
    inputs = Inputs(first, sources[0].folder)
    length = (
        min(choose_context(one, context, _CONTEXT) for one in models) if medium == "text" else 0
    )
    if not (batches := inputs.all_of(data, length, max_tokens, labelled is not None)):
        raise ValueError(f"{data} has too little to score")
    return score(models, inputs, batches, chosen, progress, _HELD_WEIGHTS)
