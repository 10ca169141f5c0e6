"""Keeps a training step's memory for the next one."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # of <malloc.h>
_KEEPING = {_TRIM_THRESHOLD: -1, _MMAP_MAX: 0}
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_MAX: 2**16}  # where glibc ends up by itself


@contextlib.contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc gives each large tensor back to the system as it is freed. The next step then has to
    fault those pages in again, which can be two fifths of its time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
