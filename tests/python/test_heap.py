"""What a long loop leaves resident."""

import mmap
import platform
from pathlib import Path

import pytest
import torch

from twofour.torch._running.heap import keeping_freed_memory, trimming

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's allocator")
NBYTES = 2**28


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


@pytest.mark.parametrize(("seconds_apart", "is_given_back"), [(0, True), (3600, False)])
def test_freed_memory_is_given_back_only_when_a_trim_is_due(seconds_apart, is_given_back):
    with keeping_freed_memory():
        torch.ones(NBYTES, dtype=torch.uint8)
        before = resident()
        assert list(trimming(range(20), seconds_apart)) == list(range(20))
        assert (before - resident() > NBYTES // 2) == is_given_back
