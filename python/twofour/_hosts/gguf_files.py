"""What the plug-in for llama.cpp will make of each tensor of a GGUF file."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twofour._base.text import cause

# The types that it takes, and the bits that it then holds for each weight, zeros included.
_BITS = {"F32": 17, "F16": 9, "BF16": 9, "Q8_0": 5.5, "Q4_0": 3.5, "Q6_K": 4.5625, "Q3_K": 3.0625}
_CHUNK = 2**20  # weights
# Any rounding gives a group's two zeros one value, the smallest. In a dense matrix, even of two
# bits, the two smallest magnitudes tie in far fewer groups than these.
_TIED = 0.9

SPOILT = "was 2:4, but its type has spoilt the pattern"


@dataclass(frozen=True)
class GgufTensor:
    name: str
    shape: tuple[int, ...]
    type: str
    reason: str | None  # why the plug-in leaves it
    nbytes: int
    held_bytes: int  # with the plug-in


def _chunks(gguf: Any, tensor: Any) -> Iterator[NDArray[np.float32]]:
    """Of magnitudes, in groups of four."""
    rows, cols = tensor.data.reshape(-1, tensor.data.shape[-1]), int(tensor.shape[0])
    step = max(1, _CHUNK // cols)
    for first in range(0, len(rows), step):
        values = gguf.dequantize(rows[first : first + step], tensor.tensor_type)
        yield np.pad(np.abs(values), ((0, 0), (0, -cols % 4))).reshape(-1, 4)


def _judge(gguf: Any, tensor: Any) -> str | None:
    chunks, name = _chunks(gguf, tensor), tensor.tensor_type.name
    try:
        first = next(chunks)
    except NotImplementedError:
        return f"of type {name}"
    if np.equal(*np.sort(first)[:, :2].T).mean() < _TIED:
        return "not 2:4"
    groups = dense = 0
    for chunk in itertools.chain([first], chunks):
        if not np.isfinite(chunk).all():
            return "not finite"
        groups, dense = groups + len(chunk), dense + int((np.count_nonzero(chunk, 1) > 2).sum())
        if 2 * dense > groups:
            return "not 2:4" if name in _BITS else SPOILT
    if dense:
        return f"2:4 but for {dense:,} of its groups"
    return None if name in _BITS else f"2:4, but {name} has no kernel"


def _is_multiplied(tensor: Any) -> bool:
    dimensions = max((i + 1 for i, length in enumerate(tensor.shape) if length > 1), default=1)
    is_table = tensor.name.endswith(("_embd.weight", "token_types.weight", ".bias"))
    return dimensions == (3 if "exps" in tensor.name else 2) and not is_table and tensor.n_elements


def inspect_gguf(path: Path) -> list[GgufTensor]:
    try:
        import gguf
    except ModuleNotFoundError:
        raise ModuleNotFoundError("this needs gguf: pip install 'twofour[llama]'") from None
    try:
        tensors = gguf.GGUFReader(path).tensors
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        raise ValueError(f"{path} is not a whole GGUF file: {cause(error)}") from None

    def describe(tensor: Any) -> GgufTensor:
        reason = _judge(gguf, tensor) if _is_multiplied(tensor) else "not a layer's matrix"
        kind, nbytes = tensor.tensor_type.name, int(tensor.n_bytes)
        held = nbytes if reason else math.ceil(tensor.n_elements * _BITS[kind] / 8)
        return GgufTensor(
            tensor.name, tuple(tensor.shape[::-1].tolist()), kind, reason, nbytes, held
        )

    return list(map(describe, tensors))
