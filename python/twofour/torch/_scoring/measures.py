"""How each kind of model is compared with the data and its reference. A new kind is a row of
MEASURES."""

import difflib
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from twofour.torch._data.batches import Batch
from twofour.torch._data.tasks import Task, background
from twofour.torch._data.tokens import IGNORED
from twofour.torch._running.blocks import first_tensor
from twofour.torch._scoring.score import Score

_ROWS_AT_ONCE = 64  # of logits, which are as wide as the vocabulary
_LONGEST_ANSWER = 30  # tokens
_MOST_RANKED = 1024  # vectors, whose pairs are ranked
_NEIGHBOURS = 10
_SIDES = ("", "reference_")


def _ranks(values: torch.Tensor) -> torch.Tensor:
    """Equal values share the mean of their ranks."""
    _, places, counts = torch.unique(values, return_inverse=True, return_counts=True)
    ranks: torch.Tensor = (counts.cumsum(0) - counts / 2).double()[places]
    return ranks


def spearman(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    return torch.corrcoef(torch.stack([_ranks(ours), _ranks(theirs)]))[0, 1].nan_to_num().item()


def neighbours_kept(ours: torch.Tensor, theirs: torch.Tensor) -> float | None:
    """Of the ten vectors nearest to each of `theirs` by cosine, the share that stay in `ours`."""
    if len(ours) <= 2 * _NEIGHBOURS:
        return None
    units, kept = [functional.normalize(one.float()) for one in (ours, theirs)], 0
    for rows in torch.split(torch.arange(len(ours)), _MOST_RANKED):
        nearest = [
            (one[rows] @ one.T).scatter_(1, rows[:, None], -math.inf).topk(_NEIGHBOURS).indices
            for one in units
        ]
        kept += int((nearest[0][:, :, None] == nearest[1][:, None]).sum())
    return kept / (_NEIGHBOURS * len(ours))


class Tally:
    def __init__(self, model: Any, pooling: str) -> None:
        self.model, self.pooling, self.count = model, pooling, 0
        self._sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        self.ranked: list[torch.Tensor] = []  # each [2, inputs] of scores, or of vectors

    def add(self, name: str, values: torch.Tensor) -> None:
        self._sums[name][0] += values.double().sum().item()
        self._sums[name][1] += values.numel()

    def _rank_correlation(self) -> float | None:
        if not self.ranked:
            return None
        both = torch.cat(self.ranked, 1)
        if both.ndim == 3:  # a search orders by the similarity of one vector to the others
            unit = functional.normalize(both[:, :_MOST_RANKED], dim=2)
            rows, cols = torch.triu_indices(unit.shape[1], unit.shape[1], 1)
            both = (unit @ unit.mT)[:, rows, cols]
        return spearman(*both) if both.shape[1] >= 3 else None

    def _neighbours(self) -> float | None:
        has_vectors = self.ranked and self.ranked[0].ndim == 3
        return (
            neighbours_kept(*torch.cat(self.ranked, 1)[:, :_MOST_RANKED]) if has_vectors else None
        )

    def score(self) -> Score:
        means = {name: total / count for name, (total, count) in self._sums.items() if count}
        for side in _SIDES:
            if (loss := means.pop(f"{side}loss", None)) is not None:
                means[f"{side}perplexity"] = math.exp(min(loss, 700))
        return Score(
            self.count,
            **means,
            rank_correlation=self._rank_correlation(),
            neighbours=self._neighbours(),
        )


def _choices(
    tally: Tally, logits: Sequence[torch.Tensor], wanted: Any, figures: Sequence[str]
) -> None:
    """Of each model, a row for each prediction."""
    tally.count += len(logits[0])
    for at in range(0, len(logits[0]), _ROWS_AT_ONCE):
        rows = [one[at : at + _ROWS_AT_ONCE].float() for one in logits]
        choices = [one.argmax(1) for one in rows]
        if len(rows) == 2:
            tally.add("agreement", choices[0] == choices[1])
        for side, one, chosen in (
            zip(_SIDES, rows, choices, strict=False) if wanted is not None else ()
        ):
            answers = wanted[at : at + _ROWS_AT_ONCE].to(one.device)
            if "loss" in figures:
                tally.add(f"{side}loss", functional.cross_entropy(one, answers, reduction="none"))
            if "accuracy" in figures:
                tally.add(f"{side}accuracy", chosen == answers)


def _next_tokens(tally: Tally, results: Sequence[Any], batch: Batch) -> None:
    logits = [result.logits[:, :-1].flatten(0, 1) for result in results]
    _choices(tally, logits, batch["input_ids"][:, 1:].flatten(), ["loss"])


def _masked_tokens(tally: Tally, results: Sequence[Any], batch: Batch) -> None:
    if "labels" not in batch:  # the tokenizer has no mask
        return _classes(tally, results, batch)
    hidden = batch["labels"] != IGNORED
    _choices(
        tally,
        [one.logits[hidden] for one in results],
        batch["labels"][hidden],
        ["loss", "accuracy"],
    )


def _classes(tally: Tally, results: Sequence[Any], batch: Batch) -> None:
    logits = [
        (one.logits.movedim(1, -1) if one.logits.ndim == 4 else one.logits).flatten(0, -2)
        for one in results
    ]
    if (
        getattr(tally.model.config, "problem_type", None) != "multi_label_classification"
        or "labels" in batch
    ):
        return _choices(tally, logits, batch.get("labels"), ["accuracy"])
    tally.count += len(logits[0])
    tally.add("agreement", ((logits[0] > 0) == (logits[1] > 0)).all(1))


def _tags(tally: Tally, results: Sequence[Any], _: Batch) -> None:
    """Only where either model finds something: a model that finds nothing agrees on the rest."""
    ours, theirs = (result.logits.argmax(-1) for result in results)
    nothing = background(tally.model)
    found = (ours != nothing) | (theirs != nothing)
    tally.count += int(found.sum())
    tally.add("agreement", (ours == theirs)[found])


def _scores(tally: Tally, results: Sequence[Any], _: Batch) -> None:
    tally.count += results[0].logits.numel()
    tally.ranked.append(torch.stack([result.logits.flatten().float().cpu() for result in results]))


def _answers(tally: Tally, results: Sequence[Any], _: Batch) -> None:
    def best_span(result: Any) -> Any:
        sums = result.start_logits[:, :, None] + result.end_logits[:, None]
        is_span = torch.ones_like(sums[0], dtype=torch.bool).triu().tril(_LONGEST_ANSWER - 1)
        return sums.where(is_span, -torch.inf).flatten(1).argmax(1)

    ours, theirs = map(best_span, results)
    tally.count += len(ours)
    tally.add("agreement", ours == theirs)


def _last_real(states: torch.Tensor, is_real: torch.Tensor) -> torch.Tensor:
    return states.take_along_dim(is_real.cumsum(1).argmax(1, keepdim=True), 1)[:, 0]


_POOLINGS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "cls": lambda states, _: states[:, 0],
    "lasttoken": _last_real,
    "max": lambda states, is_real: states.where(is_real, -torch.inf).amax(1),
    "mean": lambda states, is_real: states.where(is_real, 0).sum(1) / is_real.sum(1),
}


def vectors_of(result: Any, pooling: str, mask: torch.Tensor | None = None) -> torch.Tensor:
    """An embedder's, one for each input."""
    own = getattr(result, "pooler_output", None) if pooling == "own" else None
    states: torch.Tensor = (first_tensor(result) if own is None else own).float()  # type: ignore[union-attr]
    if states.ndim != 3 or not hasattr(result, "last_hidden_state"):
        return states.flatten(1)
    if mask is None or mask.shape != states.shape[:2]:
        mask = states.new_ones(states.shape[:2])
    return _POOLINGS.get(pooling, _POOLINGS["mean"])(states, mask[..., None] != 0)


def _vectors(tally: Tally, results: Sequence[Any], _: Batch) -> None:
    both = torch.stack([vectors_of(result, tally.pooling).cpu() for result in results])
    tally.add("similarity", functional.cosine_similarity(both[0], both[1]))
    if tally.count < _MOST_RANKED and hasattr(results[0], "last_hidden_state"):
        tally.ranked.append(both)
    tally.count += both.shape[1]


MEASURES: dict[Task, Callable[[Tally, Sequence[Any], Batch], None]] = {
    Task.CONTINUE_TEXT: _next_tokens,
    Task.TRANSDUCE: _classes,
    Task.FILL_MASK: _masked_tokens,
    Task.CLASSIFY: _classes,
    Task.TAG: _tags,
    Task.RANK: _scores,
    Task.ANSWER: _answers,
    Task.EMBED: _vectors,
}


def measure_text(tally: Tally, written: Sequence[list[int]], has_one_answer: bool) -> None:
    """What the model and its reference wrote for one input. Two good continuations of a prompt may
    have nothing in common, so those are only looked at for repetition."""
    for side, tokens in zip(_SIDES, written, strict=True):
        pairs = list(itertools.pairwise(tokens))
        tally.add(f"{side}repetition", torch.arange(len(pairs)) >= len(set(pairs)))
    if has_one_answer:
        ours, theirs = written
        tally.add(
            "overlap", torch.tensor(difflib.SequenceMatcher(None, ours, theirs, False).ratio())
        )
