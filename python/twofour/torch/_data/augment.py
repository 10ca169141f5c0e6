"""New samples from old. The dense model gives the answer for whatever it is shown, so even a blend
of two teaches something (Beyer et al., arXiv 2106.05237)."""

import torch
from torch.nn import functional

from twofour.torch._data.batches import Batch

_SMALLEST_CROP = 0.6  # of each side
_SPLICED = 0.5  # of the texts


def spliced(batch: Batch, special: torch.Tensor, random: torch.Generator) -> Batch:
    """Some texts end as their neighbour does, around the special tokens. A classifier is sure of
    nearly every real text, and shows where it draws the line only on those that pull both ways."""
    own, neighbours = batch["input_ids"], batch["input_ids"].roll(1, 0)
    draws, cuts = torch.rand(2, len(own), 1, generator=random)
    stays = (draws >= _SPLICED) | (torch.arange(own.shape[1]) <= cuts * (own.shape[1] - 1))
    stays |= torch.isin(own, special) | torch.isin(neighbours, special)
    return batch | {"input_ids": own.where(stays, neighbours)}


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
