"""`twofour prune --recover`: from a dense checkpoint to a pruned and trained one."""

import contextlib
import dataclasses
import math
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any

import torch

from twofour._base.quantization import NEEDS_QUANTIZED
from twofour._base.text import duration, size
from twofour.checkpoint._card import public_name
from twofour.checkpoint._locate import Model, PathName
from twofour.checkpoint._source import open_source
from twofour.checkpoint._staging import RESUME, hidden_folder
from twofour.torch._data.batches import Batch, Inputs, open_processor, stand_ins
from twofour.torch._data.corpus import Corpus, open_corpus, other_data, python_manual
from twofour.torch._data.data import Data
from twofour.torch._data.tasks import choose_context, is_causal, medium_of
from twofour.torch._pruning.checkpoints import Outcome
from twofour.torch._pruning.job import Job, check_data_options, needs_data, scored
from twofour.torch._pruning.journal import TRAINING, Journal
from twofour.torch._recovery import curve as curves
from twofour.torch._recovery.budget import Budget
from twofour.torch._recovery.curve import Check
from twofour.torch._recovery.loop import Recovery, Watcher, size_of
from twofour.torch._recovery.memory import SNAPSHOT_BYTES, Arrangement, arrange
from twofour.torch._recovery.objective import Objective
from twofour.torch._recovery.start import Start, trained_names
from twofour.torch._recovery.student import studying
from twofour.torch._recovery.team import Team, joined
from twofour.torch._recovery.writing import SENTENCES_CONTEXT, WRITER, Writer, after_writing
from twofour.torch._running.deferred import open_model
from twofour.torch._running.weights import Progress

_UNITS = {"text": "tokens", "images": "images", "audio": "clips"}


@dataclasses.dataclass(frozen=True)
class Recovered(Outcome):
    scored_on: str  # the kind of data that gave the score
    curve: list[Check]


def _open_writer(job: Job, name: Model, context: int | None) -> Writer:
    if is_causal(job.dense):
        tokenizer = open_processor(job.conversion.source.folder, "text")
        return Writer(job.dense, tokenizer, choose_context(job.dense, context), True)
    if medium_of(job.dense) != "text":
        raise needs_data(job.conversion.model, job.dense)
    if not is_causal(model := open_model(source := open_source(name))):
        raise ValueError(f"{name} is not a causal language model, so it cannot write text")
    context = choose_context(model, None, SENTENCES_CONTEXT)
    return Writer(model, open_processor(source.folder, "text"), context, False)


def _describe(budget: Budget, unit: str, team: Team, arrangement: Arrangement) -> str:
    amount = duration(budget.amount) if budget.is_time else f"{budget.amount:,.0f} {unit}"
    kind = "FSDP2" if arrangement.is_sharded else "DDP"
    return (
        f"recovery will take {amount} after pruning, and about {size(arrangement.nbytes)} of memory"
        + f" in each of {team.size} processes, under {kind}" * (team.size > 1)
        + ", with activation checkpointing" * arrangement.recomputes
    )


def _watcher(
    team: Team,
    unit: str,
    plot: PathName | None,
    progress: Progress | None,
    announce: Callable[[str], None],
) -> Watcher:
    def on_check(curve: list[Check]) -> None:
        last, best = curve[-1], min(check.loss for check in curve)
        announce(f"held-out loss {last.loss:.4g} after {last.count:,} {unit}; best {best:.4g}")
        if plot is not None:
            curves.plot(curve, unit, plot)

    if not team.is_first:
        return Watcher()
    return Watcher(progress or Watcher().progress, on_check, announce)


def recover_checkpoint(
    model: Model,
    output: PathName,
    *,
    budget: str | int,
    calibration: PathName | None = None,
    column: str | Sequence[str] = (),
    samples: int | None = None,
    context: int | None = None,
    score_on: PathName | None = None,
    writer: Model = WRITER,
    quantize_inputs: bool = False,
    shard: bool = False,
    plot: PathName | None = None,
    device: str | torch.device = "cpu",
    progress: Progress | None = None,
    announce: Callable[[str], None] = lambda _: None,
    **pruning: Any,
) -> Recovered | None:
    """What `twofour prune --recover` does. `pruning` are the other options of `prune_checkpoint`.
    Of several processes, all but the first give None."""
    spending = Budget.of(budget)
    check_data_options(calibration, column, samples)
    if quantize_inputs and not pruning.get("quantize"):
        raise ValueError(NEEDS_QUANTIZED)
    if plot is not None:
        curves.check_plot(plot)
    data = None if calibration is None else Data(calibration, column)
    with joined(device) as team, contextlib.ExitStack() as stack:
        job = Job(model, output, team.device, **pruning)
        dense, seed, target = job.dense, job.settings.seed, job.conversion.target
        inputs, unit = Inputs(dense, job.conversion.source.folder), _UNITS[medium_of(dense)]
        watcher = _watcher(team, unit, plot, progress, announce)

        def corpus_of(data: Data) -> Corpus:
            return open_corpus(inputs, data, samples, context, seed, team.batch_scale)

        source = corpus_of(data) if data else _open_writer(job, writer, context)
        first = (
            source.calibration if isinstance(source, Corpus) else stand_ins(dense, samples, context)
        )
        final: list[Batch]
        if score_on is not None:
            other = Data(score_on, column, ("test", "validation", "dev"))
            final, kind = (
                other_data(inputs, other, context),
                f"other data, {public_name(other.name)}",
            )
        elif isinstance(source, Corpus):
            final, kind = source.final, "the end of the calibration data, held out from training"
        else:
            final, kind = python_manual(inputs, context), "text that people wrote, Python's manual"

        trained = trained_names(job.weights, job.layouts)
        arrangement = arrange(
            job.weights, trained, max(first, key=size_of), team.batch_scale, team, shard
        )
        watcher.announce(_describe(spending, unit, team, arrangement))
        folder = hidden_folder(target, RESUME)
        if team.is_first:
            origin = data.fingerprint() if data else str(writer)
            run = (spending, origin, quantize_inputs, job.conversion.nbytes)
            weights = sum(job.weights.originals[name].numel() for name in trained)
            snapshots = SNAPSHOT_BYTES * weights * (1 if any(folder.glob(f"{TRAINING}*")) else 2)
            journal = stack.enter_context(job.journal(first, *run, more_bytes=snapshots))
            pruner = job.pruner(first, journal, False, watcher.announce)
        team.wait()
        if isinstance(source, Writer):
            least = math.ceil(1.5 * sum(batch["input_ids"].numel() for batch in first))
            source.fill(folder / "text", spending, least, seed, team, watcher.progress)
            source, spending = corpus_of(Data(folder / "text")), after_writing(spending)
        if team.is_first:
            pruner.run(source.calibration, journal, watcher.progress)
        team.wait()

        pruned = Journal(folder, job.types).tensors
        quantization = job.settings.quantization
        start = Start.of(job.weights, pruned, job.layouts, quantization, job.types, job.tables())
        objective = Objective(dense, inputs.pooling)
        with studying(job.weights, start, objective, team, arrangement, quantize_inputs) as student:
            recovery = Recovery(student, source, spending, team, folder)
            curve = recovery.run(watcher)
            results = {name: tensor for name, tensor in recovery.results() if team.is_first}
        del student, recovery
        if not team.is_first:
            return None
        best = min(curve, key=lambda check: check.loss)
        author = "itself" if is_causal(dense) else public_name(writer)
        origin = public_name(data.name) if data else f"text written by {author}"
        how = f"then recovered on {best.count:,} {unit} of {origin}"
        report = job.write(ChainMap(results, pruned), how)  # type: ignore[arg-type]
    score = scored(target, dense, inputs, final, team.device, progress, kind, quantize_inputs)
    return Recovered(report, score, kind, curve)
