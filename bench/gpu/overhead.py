"""What a call from PyTorch costs the host: a SparseLinear beside functional.linear.

The layer is so small that the GPU keeps up, and the time is that of issuing the calls.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch
from torch.nn import functional

import twofour
from twofour.torch import SparseLinear


def microseconds(call: Callable[[], object], count: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count * 1e6


def compare(vectors: int, count: int, rounds: int) -> None:
    weight = twofour.prune(torch.randn(256, 256).half()).cuda()
    bias, x = torch.randn(256).half().cuda(), torch.randn(vectors, 256).half().cuda()
    layer = SparseLinear(weight, bias)
    calls = (lambda: functional.linear(x, weight, bias), lambda: layer(x))
    with torch.inference_mode():
        torch.testing.assert_close(calls[1](), calls[0](), rtol=0, atol=0.125)
        times = [[microseconds(call, count) for call in calls] for _ in range(rounds)]
    dense, sparse = map(statistics.median, zip(*times, strict=True))
    print(f"| {vectors} | {dense:.1f} | {sparse:.1f} | {sparse - dense:+.1f} |")


def main(count: int = 500, rounds: int = 21) -> None:
    print("| N | F.linear, microseconds | SparseLinear | Difference |\n|---|---|---|---|")
    for vectors in (1, 16, 256):
        compare(vectors, count, rounds)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
