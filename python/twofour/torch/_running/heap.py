"""When glibc's allocator is to keep freed memory, and when to give it back."""

import contextlib
import ctypes
import platform
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # of <malloc.h>
_KEEPING = {_TRIM_THRESHOLD: -1, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_MAX: 2**16}  # where glibc ends up by itself
_ITEMS_BETWEEN_TRIMS = 8


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc gives each large tensor back to the system as it is freed. The next step then has to
    fault those pages in again, which can be two fifths of its time."""
    if not _GLIBC:
        yield
        return
    for setting in _KEEPING.items():
        _GLIBC.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            _GLIBC.mallopt(*setting)
        _GLIBC.malloc_trim(0)


def trimming(items: Iterable[T], seconds_apart: float = 0.0) -> Iterator[T]:
    """For a loop that keeps something of each item. What it keeps lands between its temporaries,
    and glibc cannot put an aligned tensor into a hole of just its size. Left resident, those holes
    grow to several times what is kept."""
    due = time.monotonic() + seconds_apart
    for count, item in enumerate(items, 1):
        yield item
        if _GLIBC and count % _ITEMS_BETWEEN_TRIMS == 0 and time.monotonic() >= due:
            _GLIBC.malloc_trim(0)
            due = time.monotonic() + seconds_apart
