"""A key-value cache for writing many texts at once, where attention is most of the work."""

import math
from typing import Any

import torch
from torch.nn import functional
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer

_GROWTH = 32  # positions


def _attend(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, used: int, scale: float | None
) -> torch.Tensor:
    """Of one position to the first `used`. Heads that share their keys are one product's rows."""
    rows = query.reshape(*keys.shape[:2], -1, query.shape[3]).to(keys.dtype)
    scores = (rows @ keys.mT).float().mul_(query.shape[3] ** -0.5 if scale is None else scale)
    scores[..., used:] = -math.inf
    return (scores.softmax(-1).to(values.dtype) @ values).view(*query.shape[:3], -1)


class _Used(torch.Tensor):
    """The positions in use of `room`. On a CPU, two plain products take a third of the time of
    fused attention, but they would copy a slice. So they get the whole room."""

    room: torch.Tensor

    @classmethod
    def of(cls, room: torch.Tensor, positions: int) -> "_Used":
        used = room[:, :, :positions].as_subclass(cls)
        used.room = room
        return used

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        with torch._C.DisableTorchFunctionSubclass():
            if func is functional.scaled_dot_product_attention and _is_plain(*args, **options):
                query, keys, values = args
                return _attend(query, keys.room, values.room, keys.shape[2], options.get("scale"))
            return func(*args, **options)


def _is_plain(*tensors: Any, attn_mask: Any = None, is_causal: bool = False, **_: Any) -> bool:
    if [type(one) for one in tensors[1:]] != [_Used, _Used]:
        return False
    return tensors[0].is_cpu and tensors[0].shape[2] == 1 and attn_mask is None and not is_causal


class _RoomyLayer(DynamicLayer):
    """transformers' cache copies itself at every token, which would take most of the time. These
    rooms grow rarely, and within one allocation, as ever larger ones would leave holes."""

    def __init__(self, length: int, dtype: torch.dtype) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._length, self._dtype = length, dtype
        self._rooms: list[torch.Tensor] = []

    def _first_room(self, new: torch.Tensor) -> torch.Tensor:
        return new.new_empty(*new.shape[:2], self._length, new.shape[3], dtype=self._dtype)[
            :, :, :0
        ]

    def _grown(self, room: torch.Tensor, last: int) -> torch.Tensor:
        more = min(last + _GROWTH, self._length) - room.shape[2]
        copy = functional.pad(room, (0, 0, 0, more))
        return room.as_strided(copy.shape, copy.stride()).copy_(copy)

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *_: Any, **__: Any
    ) -> Any:
        start = self.get_seq_length()
        end = start + key_states.shape[2]
        if not self._rooms:
            self.lazy_initialization(key_states, value_states)
            self._rooms = [self._first_room(new) for new in (key_states, value_states)]
        if end > self._rooms[0].shape[2]:
            self._rooms = [self._grown(room, end - 1) for room in self._rooms]
        self._rooms[0][:, :, start:end], self._rooms[1][:, :, start:end] = key_states, value_states
        self.keys, self.values = (_Used.of(room, end) for room in self._rooms)
        return self.keys, self.values


def roomy_cache(config: Any, length: int, dtype: torch.dtype) -> Any:
    cache: Any = DynamicCache(config=config)
    cache.layers = [
        _RoomyLayer(length, dtype) if type(layer) is DynamicLayer else layer
        for layer in cache.layers
    ]
    return cache
