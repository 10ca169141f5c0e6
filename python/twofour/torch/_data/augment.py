"""New samples from old. The dense model gives the answer for whatever it is shown, so even a blend
of two teaches something (Beyer et al., arXiv 2106.05237)."""

import re
import string
from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch.nn import functional

from twofour.torch._data.batches import Batch

_SMALLEST_CROP = 0.6  # of each side
_SPLICED = 0.5  # of the texts
_RENAMED = 0.3  # of the rare tokens
_RARE = 1 / 2000  # of the text, at most
_SHAPES = str.maketrans(string.ascii_letters + string.digits, "a" * 26 + "A" * 26 + "0" * 10)


def spliced(batch: Batch, special: torch.Tensor, random: torch.Generator) -> Batch:
    """Some texts end as their neighbour does, around the special tokens. A classifier is sure of
    nearly every real text, and shows where it draws the line only on those that pull both ways."""
    own, neighbours = batch["input_ids"], batch["input_ids"].roll(1, 0)
    draws, cuts = torch.rand(2, len(own), 1, generator=random)
    stays = (draws >= _SPLICED) | (torch.arange(own.shape[1]) <= cuts * (own.shape[1] - 1))
    stays |= torch.isin(own, special) | torch.isin(neighbours, special)
    return batch | {"input_ids": own.where(stays, neighbours)}


class Renamer:
    """Gives some of a batch's rare tokens other names, each the same throughout. A small corpus has
    only a part of the vocabulary, and a language model must also copy a name that it has just read.
    A token turns into one of its own shape, as " Paris" into " Euler", or "ing" into "ward"."""

    def __init__(self, vocabulary: Mapping[str, int], sample: Sequence[Batch]) -> None:
        ids = torch.cat([batch["input_ids"].flatten() for batch in sample])
        common = set((ids.bincount() > _RARE * len(ids)).nonzero().flatten().tolist())
        by_shape = defaultdict[str, list[int]](list)
        for token, index in sorted(vocabulary.items()):
            if index not in common:
                by_shape[re.sub(r"([aA0])\1+", r"\1", token.translate(_SHAPES))].append(index)
        groups = list(by_shape.values())
        sizes = torch.tensor([len(group) for group in groups], dtype=torch.long)
        self._rare = torch.tensor([index for group in groups for index in group], dtype=torch.long)
        self._shapes = torch.repeat_interleave(sizes)
        self._size = max(vocabulary.values(), default=0) + 1

    def __call__(self, batch: Batch, random: torch.Generator) -> Batch:
        ids = batch["input_ids"]
        draws, places = torch.rand(2, len(self._rare), generator=random, dtype=torch.float64)
        others, chosen = self._rare[(self._shapes + places).argsort()], draws < _RENAMED
        names = torch.arange(max(self._size, int(ids.max()) + 1))
        names[self._rare[chosen]] = others[chosen]
        return batch | {"input_ids": names[ids]}


def augmented(batch: Batch, random: torch.Generator) -> Batch:
    """Each image is cropped; half are mirrored, and half blended with their neighbour."""
    images = batch["pixel_values"]
    if images.ndim != 4 or "pixel_mask" in batch:  # its edges would move
        return batch
    sides, places, (mirrors, shares) = torch.rand(3, 2, len(images), generator=random)
    sides = _SMALLEST_CROP + (1 - _SMALLEST_CROP) * sides
    centres = (1 - sides) * (2 * places - 1)
    sides[0] *= torch.where(mirrors < 0.5, -1, 1)
    crops = torch.cat([sides.T.diag_embed(), centres.T[..., None]], 2)
    grid = functional.affine_grid(crops, list(images.shape), align_corners=False)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    blend = (shares - 0.5).clamp(min=0).view(-1, 1, 1, 1)
    return batch | {"pixel_values": images.lerp(images.roll(1, 0), blend)}
