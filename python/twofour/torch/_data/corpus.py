"""Data for a long training: a stream without end, and two held-out parts that it never gives."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from twofour.torch._data.augment import Renamer, augmented, spliced
from twofour.torch._data.batches import BATCH_IMAGES, BATCH_TOKENS, Batch, Inputs, token_batches
from twofour.torch._data.data import Data, passages_of, pieces_of
from twofour.torch._data.records import Record
from twofour.torch._data.tasks import classifies_text, is_causal
from twofour.torch._data.tokens import CHARACTERS_PER_TOKEN
from twofour.torch._warnings import warn

T = TypeVar("T")
# Batches that are made only if they are wanted: a resumed run, or another process, skips most.
Stream = Iterator[Callable[[], Any]]

_HELD_CHARACTERS = 4096 * CHARACTERS_PER_TOKEN  # in each held-out part
_HELD_MEDIA = {"images": 64, "audio": 16}
_OTHER_DATA = 4  # times a held-out part
_MOST_HELD = 1 / 10  # of the data, for each part
_LONGEST_PIECE = 2**12  # characters that are held out together
_SHUFFLED_CHARACTERS = 2**24
_TOKENIZED_CHARACTERS = 2**20


@dataclass(frozen=True)
class Corpus:
    calibration: list[Any]
    checks: list[Any]  # choose the best model
    final: list[Any]  # score it, and choose nothing
    stream: Callable[[], Stream]  # the same batches at every call


def _first(items: Iterable[T], size: Callable[[T], int], wanted: float) -> list[T]:
    """The fewest that reach the wanted size."""
    taken, total = [], 0
    for item in items:
        taken.append(item)
        if (total := total + size(item)) >= wanted:
            break
    return taken


def _groups(items: Iterable[T], size: Callable[[T], int], wanted: int) -> Iterator[list[T]]:
    return iter(functools.partial(_first, iter(items), size, wanted), [])


def _hold_out(items: Sequence[T], size: Callable[[T], int], wanted: int) -> tuple[list[T], list[T]]:
    """Checks come from all over the data, so that they stand for it. The score comes from its end,
    a run of neighbours, which is as unlike the rest as anything in it."""
    share = min(wanted, _MOST_HELD * sum(map(size, items)))
    final = _first(reversed(items), size, share)[::-1]
    rest = items[: -len(final)]
    return _first(random.Random(0).sample(rest, len(rest)), size, share), final


def _too_little(data: Data) -> ValueError:
    return ValueError(f"{data} is too little to recover on: two parts of it must be held out")


def _content(record: Record) -> tuple[Any, ...]:
    return (*record.texts, *record.ids)


def _size(record: Record) -> int:
    return record.size


def _pieces(records: Iterable[Record]) -> Iterator[Record]:
    return (piece for record in records for piece in pieces_of(record, _LONGEST_PIECE))


def _text(
    inputs: Inputs, data: Data, samples: int | None, context: int | None, seed: int, scale: int
) -> Corpus:
    characters = max(_SHUFFLED_CHARACTERS, inputs.sampled_characters(samples, context))
    sample = list(_pieces(data.sample(characters, seed, as_written=True)))
    is_whole = sum(size for size, _ in passages_of(sample)) < characters
    checks, final = _hold_out(sample, _size, _HELD_CHARACTERS)
    held = {_content(record) for record in final if not record.is_blank}
    checks = [record for record in checks if _content(record) not in held]
    held |= {_content(record) for record in checks if not record.is_blank}

    def trained(records: Iterable[Record]) -> Iterator[Record]:
        return (record for record in records if _content(record) not in held)

    sample = list(trained(sample))
    if any(all(record.is_blank for record in part) for part in (sample, checks, final)):
        raise _too_little(data)

    texts = [record for record in sample if not record.is_blank]
    calibration, _ = inputs.text_calibration(texts, data.name, samples, context, seed)
    renamed = Renamer(inputs.plain_tokens, calibration) if is_causal(inputs.model) else None
    # What the dense model writes for its decoder is kept, for when a batch comes again.
    keeps_batches = inputs.model.config.is_encoder_decoder
    special = torch.tensor(list(inputs.special_tokens), dtype=torch.long)

    def one_pass(records: Iterable[Record], order: random.Random) -> Iterator[Batch]:
        mixing = random.Random(seed) if keeps_batches else order
        for passages in _groups(passages_of(records), lambda one: one[0], _SHUFFLED_CHARACTERS):
            mixing.shuffle(passages)
            mixed = (record for _, passage in passages for record in passage)
            for part in _groups(mixed, _size, _TOKENIZED_CHARACTERS):
                rows = list(inputs.rows(part, context, order.getrandbits(32), skips_faults=True))
                mixing.shuffle(rows)
                batches = token_batches(rows, scale * BATCH_TOKENS)
                yield from order.sample(batches, len(batches))

    def make(batch: Batch, draw: int, is_seen: bool = False) -> Batch:
        chance = torch.Generator().manual_seed(draw)
        if renamed:
            return renamed(batch, chance) if is_seen else batch
        return batch if keeps_batches else spliced(batch, special, chance)

    def stream() -> Stream:
        """The sample comes first: it is from all of the data, and all that a short run sees."""
        order = random.Random(seed)
        for count in itertools.count():
            everything = trained(_pieces(data.records(as_written=True, hub_limit=math.inf)))
            records = sample if is_whole or count == 0 else everything
            is_seen = count > (0 if is_whole else 1)
            for batch in one_pass(records, order):
                yield functools.partial(make, batch, order.getrandbits(32), is_seen)

    held_out = [token_batches(inputs.rows(part, context)) for part in (checks, final)]
    if not all(held_out):
        raise _too_little(data)
    if classifies_text(inputs.model):  # or its few doubtful texts would make the choice
        held_out[0] += [make(batch, draw) for draw, batch in enumerate(held_out[0])]
    return Corpus(calibration, held_out[0], held_out[1], stream)


def _media(inputs: Inputs, data: Data, samples: int | None, seed: int, scale: int) -> Corpus:
    items, are_images = inputs.media(data), inputs.medium == "images"
    checks, final = _hold_out(items, lambda _: 1, _HELD_MEDIA[inputs.medium])
    held = {*checks, *final}
    if not (items := [item for item in items if item not in held]):
        raise _too_little(data)
    chosen = random.Random(seed).sample(items, min(len(items), samples or inputs.default_samples))
    calibration, size = inputs.media_batches(chosen), scale * BATCH_IMAGES if are_images else 1

    def make(group: list[Any], draw: int, is_seen: bool) -> Batch:
        try:
            [batch] = inputs.media_batches(group, size)
        except ValueError as error:  # one bad file is no reason to lose hours
            warn(f"{error}; its batch was left out")
            batch = calibration[draw % len(calibration)]
        # A crop is blurred and a blend unreal, so a new image teaches more as it is.
        chance = torch.Generator().manual_seed(draw)
        return augmented(batch, chance) if are_images and is_seen else batch

    def stream() -> Stream:
        order = random.Random(seed)
        passes = (item for _ in itertools.count() for item in order.sample(items, len(items)))
        for index, group in enumerate(_groups(passes, lambda _: 1, size)):
            yield functools.partial(make, group, order.getrandbits(32), index * size >= len(items))

    held_out = (inputs.media_batches(part) for part in (checks, final))
    return Corpus(calibration, next(held_out), next(held_out), stream)


def open_corpus(
    inputs: Inputs, data: Data, samples: int | None, context: int | None, seed: int, scale: int
) -> Corpus:
    """The stream's batches are `scale` times as large as calibration's."""
    if inputs.medium == "text":
        return _text(inputs, data, samples, context, seed, scale)
    return _media(inputs, data, samples, seed, scale)


def other_data(inputs: Inputs, data: Data, context: int | None) -> list[Batch]:
    """Batches to score on, from all over data that is for nothing else."""
    if inputs.medium != "text":
        items = inputs.media(data)
        return inputs.media_batches(
            items[:: len(items) // (_OTHER_DATA * _HELD_MEDIA[inputs.medium]) + 1]
        )
    records = data.sample(_OTHER_DATA * _HELD_CHARACTERS, 0, as_written=True)
    if not (batches := token_batches(inputs.rows(records, context))):
        raise ValueError(f"{data} has too little to score")
    return batches


def python_manual(inputs: Inputs, context: int | None) -> list[Batch]:
    """Prose that people wrote, and that comes with Python: a model's own text would flatter it."""
    from pydoc_data.topics import topics

    paragraphs = (" ".join(p.split()) for key in sorted(topics) for p in topics[key].split("\n\n"))
    prose = (Record("Python's manual", (p,)) for p in paragraphs if len(p) > 100 and p[-1] == ".")
    return token_batches(inputs.rows(_first(prose, _size, 2 * _HELD_CHARACTERS), context))
