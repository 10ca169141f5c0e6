"""Batches for a transformers model. None has padding, so every position in them is real."""

import functools
import math
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from twofour._base.text import cause
from twofour.checkpoint._files import read_json
from twofour.torch._data.data import Data, as_running_text
from twofour.torch._data.media import AUDIO, IMAGES, clips_of, read_clip, read_image
from twofour.torch._data.records import Record
from twofour.torch._data.tasks import USUAL_CONTEXT, choose_context, default_tokens, medium_of
from twofour.torch._data.tokens import CHARACTERS_PER_TOKEN, Tokens
from twofour.torch._models.load import POOLING
from twofour.torch._warnings import warn

Batch = dict[str, torch.Tensor]

BATCH_TOKENS = 512
HELD_OUT_SHARE = 1 / 8  # of the calibration data, taken beside it
_LEAST_HELD = 16  # samples, where each gives a single prediction
_FEW_WINDOWS = 4  # so few that holding a long one out would cost too much of the text
BATCH_IMAGES = 4
_CALIBRATION_MEDIA = {"images": 128, "audio": 32}
_SAMPLED_CHARACTERS = 2**22  # at least; smaller data is taken whole


def token_batches(rows: Iterable[Batch], tokens: int = BATCH_TOKENS) -> list[Batch]:
    """Stacks sequences that have one length."""
    by_length = defaultdict[tuple[int, Any], list[Batch]](list)
    for row in rows:
        by_length[(len(row["input_ids"]), tuple(row))].append(row)
    return [
        {key: torch.stack([row[key] for row in alike[at : at + size]]) for key in alike[0]}
        for (length, _), alike in by_length.items()
        for size in [max(1, tokens // length)]
        for at in range(0, len(alike), size)
    ]


def stand_ins(model: Any, samples: int | None = None, context: int | None = None) -> list[Batch]:
    """For text that is still to be written, so that estimates and refusals can come before it."""
    context = choose_context(model, context)
    samples = samples or math.ceil(default_tokens(model) / context)
    return token_batches([{"input_ids": torch.arange(context) % 2}] * samples)


def _split(
    items: Sequence[Any], samples: int, seed: int, what: str, least_held: int = _LEAST_HELD
) -> tuple[list[Any], list[Any]]:
    """Some items to calibrate on, and others, from the end, to score on."""
    if len(items) < 2:
        raise ValueError(f"too little calibration: {what}, and some must be held out for the score")
    held = math.ceil(min(max(samples * HELD_OUT_SHARE, least_held), len(items) * HELD_OUT_SHARE))
    chosen = random.Random(seed).sample(items[:-held], min(samples, len(items) - held))
    return chosen, list(items[-held:])


def open_processor(folder: Path | None, medium: str) -> Any:
    from transformers import AutoFeatureExtractor, AutoTokenizer

    # The name at the top of the package asks for torchvision, which this can do without.
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    kinds: dict[str, tuple[str, Any]] = {
        "text": ("tokenizer", AutoTokenizer),
        "images": ("image processor", AutoImageProcessor),
        "audio": ("feature extractor", AutoFeatureExtractor),
    }
    what, auto = kinds[medium]
    try:
        processor = auto.from_pretrained(folder, trust_remote_code=False)
        # Without its files, a tokenizer may load all the same, with nothing in it.
        if medium == "text" and len(processor) <= len(processor.all_special_ids):
            raise ValueError("its files are missing")
    except (OSError, ValueError, TypeError, ImportError) as error:
        raise ValueError(f"{folder} has no usable {what}: {cause(error)}") from None
    return processor


def _label_index(record: Record, names: Mapping[int, str]) -> torch.Tensor:
    if not record.label:
        raise ValueError(f'{record.where} has no "label"')
    given = record.label.lower()
    # A model's own names come first: they may be numbers that are not the indices.
    found = [index for index, name in names.items() if name.lower() == given]
    found = found or [index for index in names if given in (f"{index}", f"{index}.0")]
    if not found:
        known = ", ".join(f"{index} or {name}" for index, name in list(names.items())[:5])
        raise ValueError(f"{record.where} has the label {record.label!r}; the model's are {known}")
    return torch.tensor(found[0])


class Inputs:
    """Prepares data with the tokenizer or other processor in a model's folder."""

    def __init__(self, model: Any, folder: Path | None) -> None:
        self.model, self._folder, self.medium = model, folder, medium_of(model)
        self._prepare = open_processor(folder, self.medium)

    @functools.cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.model, self._prepare)

    @property
    def special_tokens(self) -> set[int]:
        """Of a model that reads or writes text."""
        tokenizer = self._prepare if self.medium == "text" else open_processor(self._folder, "text")
        return set(tokenizer.all_special_ids) | set(tokenizer.get_added_vocab().values())

    @property
    def plain_tokens(self) -> dict[str, int]:
        """Of a model that reads text."""
        special, count = self.special_tokens, self.model.config.get_text_config().vocab_size
        vocabulary = self._prepare.get_vocab().items()
        return {token: i for token, i in vocabulary if i < count and i not in special}

    @property
    def pooling(self) -> str:
        """How an embedder makes one vector of its positions."""
        if self._folder is None or not (self._folder / POOLING).is_file():
            return "mean" if self.medium != "images" else "own"
        settings = read_json(self._folder / POOLING)
        chosen = (
            f"{settings.get('pooling_mode')} {[key for key, on in settings.items() if on is True]}"
        )
        return next((mode for mode in ("cls", "lasttoken", "max") if mode in chosen), "mean")

    def media(self, data: Data) -> list[Any]:
        if self.medium == "images":
            return data.media(IMAGES, "images")
        return [clip for path in data.media(AUDIO, "audio") for clip in clips_of(path)]

    def media_batches(self, items: Sequence[Any], images: int = BATCH_IMAGES) -> list[Batch]:
        if self.medium == "images":
            groups = (items[at : at + images] for at in range(0, len(items), images))
            prepared = (
                self._prepare(list(map(read_image, group)), return_tensors="pt") for group in groups
            )
        else:  # one at a time, since clips differ in length
            rate = self._prepare.sampling_rate
            prepared = (
                self._prepare(read_clip(clip, rate), sampling_rate=rate, return_tensors="pt")
                for clip in items
            )
        # Only where a detector's images differ in size does it need to know their edges.
        names = self.model.main_input_name, "pixel_mask"
        return [{name: one[name] for name in names if name in one} for one in prepared]

    @property
    def default_samples(self) -> int:
        """Of images or sound."""
        return _CALIBRATION_MEDIA[self.medium]

    def _wanted_tokens(self, samples: int | None, context: int | None) -> int:
        if samples is None:
            return default_tokens(self.model)
        return samples * choose_context(self.model, context)

    def sampled_characters(self, samples: int | None, context: int | None) -> int:
        """Enough text to draw the calibration from."""
        wanted = self._wanted_tokens(samples, context)
        return max(_SAMPLED_CHARACTERS, 4 * CHARACTERS_PER_TOKEN * wanted)

    def calibration(
        self, data: Data, samples: int | None, context: int | None, seed: int
    ) -> tuple[list[Batch], list[Batch]]:
        """Batches to calibrate on, and others to score on."""
        if self.medium != "text":
            items = self.media(data)
            random.Random(0).shuffle(items)  # a folder is often sorted by class
            samples = samples or self.default_samples
            chosen, held = _split(items, samples, seed, f"{data} has one sample")
            return self.media_batches(chosen), self.media_batches(held)
        records = data.sample(self.sampled_characters(samples, context), seed)
        return self.text_calibration(records, data.name, samples, context, seed)

    def text_calibration(
        self, records: list[Record], name: str, samples: int | None, context: int | None, seed: int
    ) -> tuple[list[Batch], list[Batch]]:
        is_default = context is None
        tokens, context = self._tokens, choose_context(self.model, context)
        wanted = self._wanted_tokens(samples, context)
        if tokens.takes_running_text(records[0]):
            windows = list(tokens.windows(as_running_text(records), context))
            if is_default and context > USUAL_CONTEXT and len(windows) <= _FEW_WINDOWS:
                return self.text_calibration(records, name, samples, USUAL_CONTEXT, seed)
            if len(windows) > 2 and len(windows[-1]["input_ids"]) < context:
                del windows[-1]
            what = f"{name} has at most {context} tokens, which is one sample (see --context)"
            chosen, held = _split(windows, math.ceil(wanted / context), seed, what, 1)
        else:
            examples = tokens.examples(records, context)
            distinct = list({(*one.texts, *one.ids): one for one in examples}.values())
            typical = [tokens.encode(one, context) for one in distinct[:: len(distinct) // 256 + 1]]
            length = sum(len(row["input_ids"]) for row in typical) / len(typical)
            parts = _split(
                distinct, samples or math.ceil(wanted / length), seed, f"{name} has one line"
            )
            chosen, held = ([tokens.encode(one, context) for one in part] for part in parts)
        return token_batches(chosen), token_batches(held)

    def rows(
        self,
        records: Sequence[Record],
        context: int | None,
        seed: int = 0,
        skips_faults: bool = False,
    ) -> Iterator[Batch]:
        """`seed` chooses the tokens that a masked language model does not see."""
        tokens = Tokens(self.model, self._prepare, seed)
        context = choose_context(self.model, context)
        if tokens.takes_running_text(records[0]):
            yield from tokens.windows(as_running_text(records), context)
            return
        for example in tokens.examples((one for one in records if not one.is_blank), context):
            try:
                yield tokens.encode(example, context)
            except ValueError as error:
                if not skips_faults:
                    raise
                warn(f"{error}; it was left out")

    def all_of(
        self, data: Data, context: int, max_tokens: int | None, is_labelled: bool
    ) -> list[Batch]:
        """Batches to score on, from the start of the data."""
        if self.medium != "text":
            return self.media_batches(self.media(data))
        tokens = self._tokens
        if tokens.takes_running_text(next(data.records())):
            return token_batches(tokens.windows(data.running_text(), context, max_tokens))
        rows, count = [], 0
        for example in tokens.examples(data.records(), context):
            row = tokens.encode(example, context)
            if (count := count + len(row["input_ids"])) > (max_tokens or math.inf):
                break
            if is_labelled:
                row["labels"] = _label_index(example, self.model.config.id2label)
            rows.append(row)
        return token_batches(rows)
