"""Calibrated pruning from one checkpoint to another, with one block in memory at a time."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from twofour.checkpoint._card import public_name
from twofour.checkpoint._locate import Model, PathName
from twofour.checkpoint._report import Report
from twofour.checkpoint._source import open_source
from twofour.torch._data.batches import HELD_OUT_SHARE, Batch, Inputs, stand_ins, token_batches
from twofour.torch._data.data import Data
from twofour.torch._data.tasks import is_causal
from twofour.torch._pruning.job import Job, check_data_options, needs_data, scored
from twofour.torch._pruning.journal import Journal
from twofour.torch._running import self_written
from twofour.torch._running.arithmetic import find_device
from twofour.torch._running.deferred import open_model
from twofour.torch._running.weights import Progress, Weights
from twofour.torch._scoring.score import Score
from twofour.torch._warnings import warn

_TEXT = "self-written text"  # its name in the journal, which no parameter can have


@dataclasses.dataclass(frozen=True)
class Outcome:
    report: Report
    score: Score  # on data that calibration did not see, with the dense model as the reference


def _self_written(
    weights: Weights, journal: Journal, like: list[Batch], seed: int, progress: Progress | None
) -> tuple[list[Batch], list[Batch]]:
    samples, context = torch.cat([batch["input_ids"] for batch in like]).shape
    if _TEXT not in journal.tensors:
        count = samples + math.ceil(samples * HELD_OUT_SHARE)
        journal.add(
            {
                _TEXT: self_written.write_text(
                    weights.model, weights.device, count, context, seed, progress
                )
            }
        )
    rows = [{"input_ids": row} for row in journal.tensors[_TEXT]]
    return token_batches(rows[:samples]), token_batches(rows[samples:])


def held_out_scorer(
    model: Model,
    calibration: PathName,
    column: Sequence[str] = (),
    samples: int | None = None,
    context: int | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> Callable[[PathName, Progress], Score]:
    """Scores a checkpoint that was pruned without data, on what a calibrated method would hold
    out. The data is read now, so that a fault in it comes before any pruning."""
    check_data_options(calibration, column, samples)
    data, chosen_device = Data(calibration, column), find_device(device)
    dense = open_model(source := open_source(model))
    inputs = Inputs(dense, source.folder)
    _, held_out = inputs.calibration(data, samples, context, seed)
    return lambda output, progress: scored(output, dense, inputs, held_out, chosen_device, progress)


def prune_checkpoint(
    model: Model,
    output: PathName,
    *,
    calibration: PathName | None = None,
    column: str | Sequence[str] = (),
    samples: int | None = None,
    context: int | None = None,
    device: str | torch.device = "cpu",
    progress: Progress | None = None,
    announce: Callable[[str], None] = lambda _: None,
    **options: Any,
) -> Outcome:
    """What `twofour prune` does for a calibrated method. `announce` gets the time estimate, and
    word of a resumed run: after an interruption, the same call goes on where it stopped.

    `options` are `method`, `epochs`, `permute`, `dtype`, `quantize`, `group_size`,
    `quantize_embeddings`, `include`, `exclude` and `seed`.
    """
    check_data_options(calibration, column, samples)
    data = None if calibration is None else Data(calibration, column)
    job = Job(model, output, find_device(device), **options)
    conversion, seed = job.conversion, job.settings.seed
    dense, weights = job.dense, job.weights

    inputs = None if data is None else Inputs(dense, conversion.source.folder)
    if inputs and data:
        batches, held_out = inputs.calibration(data, samples, context, seed)
    elif is_causal(dense):
        batches = stand_ins(dense, samples, context)
    else:
        raise needs_data(model, dense)
    found = sum(len(batch[dense.main_input_name]) for batch in batches)
    if samples and found < samples:
        warn(f"{data} gives only {found} samples to calibrate on, not {samples}")
    origin = f"of {public_name(data.name)}" if data else "that it wrote itself"

    with job.journal(batches) as journal:
        pruner = job.pruner(batches, journal, data is None, announce)
        if data is None:
            batches, held_out = _self_written(weights, journal, batches, seed, progress)
        pruner.run(batches, journal, progress)
        report = job.write(journal.tensors, f"on {found} samples {origin}")
    return Outcome(
        report, scored(conversion.target, dense, inputs, held_out, weights.device, progress)
    )
