"""Recovery of a model in memory."""

import functools
import hashlib
import itertools
import math
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from twofour._base.arrays import as_tensor
from twofour._base.quantization import NEEDS_QUANTIZED, Quantization
from twofour.checkpoint._locate import PathName
from twofour.checkpoint._manifest import Layout, scales_name
from twofour.torch._data.batches import token_batches
from twofour.torch._data.corpus import Corpus, Stream
from twofour.torch._data.data import Data
from twofour.torch._data.padding import all_without_padding
from twofour.torch._data.tasks import choose_context, default_tokens
from twofour.torch._layers.linear import set_quantize_inputs
from twofour.torch._layers.packed import PackedWeight
from twofour.torch._layers.sparse_weight import SparseWeight
from twofour.torch._models.convert import quantized_tables
from twofour.torch._models.masks import is_2_4, mask_buffers, release_masks
from twofour.torch._models.wrappers import check_whole
from twofour.torch._pruning.live import (
    InMemory,
    check_batches,
    choose_layers,
    stand_ins_for_own_text,
)
from twofour.torch._pruning.pruner import Pruner, Settings
from twofour.torch._recovery.budget import Budget
from twofour.torch._recovery.curve import Check
from twofour.torch._recovery.loop import Recovery, Watcher, size_of
from twofour.torch._recovery.memory import arrange
from twofour.torch._recovery.objective import Objective
from twofour.torch._recovery.shadow import group_scales
from twofour.torch._recovery.start import Start, trained_names
from twofour.torch._recovery.student import studying
from twofour.torch._recovery.teacher import digest
from twofour.torch._recovery.team import Team, joined
from twofour.torch._recovery.writing import Writer, after_writing
from twofour.torch._running.weights import Progress, Weights
from twofour.torch._warnings import warn

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_CALIBRATION_BATCHES, _HELD_BATCHES = 64, 8


def _corpus(batches: Iterable[Any], held_out: Iterable[Any] | None) -> Corpus:
    for given in (batches, held_out):
        check_batches(given)
    rest = iter(batches)
    first = list(itertools.islice(rest, _HELD_BATCHES + _CALIBRATION_BATCHES))
    count = min(_HELD_BATCHES, math.ceil(len(first) / 8))
    checks = first[:count] if held_out is None else list(held_out)
    held = set(map(digest, checks))
    if not (first := [batch for batch in first if digest(batch) not in held]) or not checks:
        raise ValueError("too few batches: recovery needs some to train on, and some held out")

    def later_pass() -> Iterable[Any]:
        is_found = held_out is not None
        for batch in batches:
            if digest(batch) in held:
                is_found = True
            else:
                yield batch
        if not is_found:
            warn("the batches change at each pass, so the first are not held out: pass `held_out`")

    def stream() -> Stream:
        later = (batch for _ in itertools.count() for batch in later_pass())
        unseen = (batch for batch in rest if digest(batch) not in held)
        for batch in itertools.chain(first, unseen, () if rest is batches else later):
            yield functools.partial(lambda made: made, batch)

    return Corpus(first[:_CALIBRATION_BATCHES], checks, [], stream)


def _own_text(
    model: Any, tokenizer: Any, folder: Path, budget: Budget, seed: int, team: Team, shown: Progress
) -> list[Any]:
    writer = Writer(model, tokenizer, choose_context(model, None), True)
    writer.fill(folder, budget, math.ceil(1.2 * default_tokens(model)), seed, team, shown)
    return token_batches({"input_ids": torch.tensor(one.ids)} for one in Data(folder).records())


def _take_pruned(
    own: Weights,
    dense: Weights,
    layouts: dict[str, Layout],
    quantization: Quantization | None,
    results: InMemory,
) -> dict[str, Layout]:
    """Gives a pruned model's 2:4 layers, and puts any scales for them into `results`."""
    masks = mask_buffers(own.model)
    ours, theirs = (
        {(name, t.shape) for name, t in side.originals.items() if t not in masks}
        for side in (own, dense)
    )
    if differences := ours ^ theirs:
        raise ValueError(f"the teacher is another model: the two differ in {min(differences)[0]}")
    sparse = {}
    for name, layout in layouts.items():
        weight = own.originals[name]
        stack = layout.to_stack(values := weight.detach().to_dense().float().cpu())
        stored = weight.quantization if isinstance(weight, SparseWeight) else None
        if stored and stored != quantization:
            raise ValueError(
                f'{name} is quantized: pass quantize="int{stored.bits}", with its group size'
            )
        if is_2_4(values, layout):
            sparse[name] = layout
        if name in sparse and quantization:
            kept = [as_tensor(one.scales) for one in weight.matrices] if stored else []  # type: ignore[attr-defined]
            scales = torch.stack(kept) if stored else group_scales(stack, quantization)
            results.add({scales_name(name): scales.view(*stack.shape[:2], -1)})
    if not sparse:
        raise ValueError("the model has no 2:4 layer: leave out `teacher`, and it is pruned first")
    return sparse


def recover(
    model: ModuleT,
    batches: Iterable[Any] | None = None,
    *,
    budget: str | int,
    teacher: nn.Module | None = None,
    held_out: Iterable[Any] | None = None,
    tokenizer: Any = None,
    pooling: str = "mean",
    quantize: str | None = None,
    group_size: int | None = None,
    quantize_embeddings: bool = True,
    quantize_inputs: bool = False,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    device: str | torch.device | None = None,
    shard: bool = False,
    folder: PathName | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    on_check: Callable[[Check], None] = lambda _: None,
) -> ModuleT:
    """Prunes a dense model to 2:4 and trains it to give its old results, in place, and returns it.
    With the dense original as `teacher`, the model is one that is 2:4 already, compressed or not.

    `budget` is a time, such as "2h", or a count of tokens or samples, such as "5M". Batches are as
    for `prune`, and are read as they are needed, pass after pass. The model that does best on
    `held_out`, by default the first batches, is kept; Ctrl-C ends with it. With a `folder`, the
    same call goes on where a killed one stopped. If it raises, the model is as it was.
    """
    spending, quantization = Budget.of(budget), Quantization.named(quantize, group_size)
    settings, dense = Settings(seed=seed, quantization=quantization), teacher or model
    if quantize_inputs and not quantization:
        raise ValueError(NEEDS_QUANTIZED)
    check_whole(model)
    chosen = choose_layers(dense, include, exclude, bool(quantization))
    watcher = Watcher(progress or Watcher().progress, lambda curve: on_check(curve[-1]))
    with (
        joined(device or next(iter(chosen)).device) as team,
        tempfile.TemporaryDirectory() as scratch,
    ):
        weights, own = Weights(dense, team.device), Weights(model, team.device)
        layouts = {name: chosen[t] for name, t in weights.originals.items() if t in chosen}
        results, kept = InMemory(own.originals), None if folder is None else Path(folder)
        if teacher is not None:
            layouts = _take_pruned(own, weights, layouts, quantization, results)
        if kept:
            tensors = (t.detach().to_dense() for t in own.originals.values())
            run = repr((spending, settings, layouts, quantize_inputs, *map(digest, tensors)))
            kept /= hashlib.sha256(run.encode()).hexdigest()[:16]
            kept.mkdir(parents=True, exist_ok=True)
        if batches is None:
            like = stand_ins_for_own_text(dense)[:1] * _CALIBRATION_BATCHES
        else:
            like = (corpus := _corpus(batches, held_out)).calibration
        trained = trained_names(weights, layouts)
        arrangement = arrange(weights, trained, max(like, key=size_of), 1, team, shard)
        if prunes := teacher is None and team.is_first:
            pruner = Pruner(weights, layouts, settings, all_without_padding(model, like))

        if batches is None:
            if team.size > 1 and not kept:
                raise ValueError("several processes need a `folder` to share the text they write")
            text = (kept or Path(scratch)) / "text"
            written = _own_text(dense, tokenizer, text, spending, seed, team, watcher.progress)
            corpus, spending = _corpus(written, held_out), after_writing(spending)
        data_digest = digest([corpus.checks, corpus.calibration]).hex()[:16]
        if team.sums(team.from_first(data_digest) != data_digest)[0]:
            raise ValueError("every process needs the same batches: recovery shares them out")
        if prunes:
            pruner.run(all_without_padding(model, corpus.calibration), results, progress)
        results.tensors = team.from_first(results.tensors)
        is_rounded = bool(quantization and quantize_embeddings)
        tables = quantized_tables(model, exclude) if is_rounded else dict[Any, PackedWeight]()
        types = {name: tensor.dtype for name, tensor in own.originals.items()}
        pruned = results.tensors if teacher is None else own.originals | results.tensors
        named = {name: tables[t] for name, t in own.originals.items() if t in tables}
        start = Start.of(weights, pruned, layouts, quantization, types, named)
        objective = Objective(dense, pooling)
        with studying(weights, start, objective, team, arrangement, quantize_inputs) as student:
            recovery = Recovery(student, corpus, spending, team, kept and kept / data_digest)
            recovery.run(watcher)
            results.add(dict(recovery.results()))
    results.apply(release_masks(model), layouts, quantization, tables)
    if quantize_inputs:
        set_quantize_inputs(model)
    return model
