"""Times f16 layers beside the libraries that PyTorch calls, and prints a table.

Under ROCm those are hipBLASLt and hipSPARSELt. Each product is checked first, and then replayed
from a graph, so that Python's time does not count.
"""

import functools
import statistics
import sys
from collections.abc import Callable, Sequence

import torch

import twofour

Product = Callable[[torch.Tensor], torch.Tensor]

LLAMA_3_8B = ((6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336))
VECTORS = (16, 64, 256, 1024, 4096)
CACHE_BYTES = 256 << 20  # MI300X's last level


def ours(weights: torch.Tensor) -> Product:
    sparse = twofour.compress(weights)
    return lambda x: twofour.linear(x, sparse)


def dense(weights: torch.Tensor) -> Product:
    return functools.partial(torch.nn.functional.linear, weight=weights.clone())


def vendors_sparse(weights: torch.Tensor) -> Product:
    compressed = torch._cslt_compress(weights)
    return lambda x: torch._cslt_sparse_mm(compressed, x.T).T


def microseconds(products: Sequence[Product], x: torch.Tensor) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for product in products:
            product(x)
    times = []
    for _ in range(9):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(1000 * start.elapsed_time(stop) / len(products))
    return statistics.median(times)


def measure(make: Callable[[torch.Tensor], Product], weights: torch.Tensor, n: int) -> float:
    # Enough copies that even compressed, none is still in a cache when its turn comes again.
    products = [make(weights) for _ in range(2 + 4 * CACHE_BYTES // weights.nbytes)]
    x = torch.randn(n, weights.shape[1], dtype=weights.dtype, device=weights.device)
    expected = x.float() @ weights.float().T
    torch.testing.assert_close(products[0](x).float(), expected, rtol=2e-3, atol=2e-3)
    return microseconds(products, x)


def main() -> None:
    if not twofour.cuda.is_available():
        sys.exit("This needs a GPU, and twofour's back end for it.")
    torch.backends.cuda.preferred_blas_library("cublaslt")  # which under ROCm means hipBLASLt
    print(f"{torch.cuda.get_device_name()}. f16, in microseconds.\n")
    print("| M x K | N | twofour | dense | vendor's sparse | Over dense | Over vendor's sparse |")
    print("|---|---|---|---|---|---|---|")
    for m, k in LLAMA_3_8B:
        weights = twofour.prune((torch.randn(m, k, device="cuda") / k**0.5).half())
        for n in VECTORS:
            own, rivals = measure(ours, weights, n), [measure(dense, weights, n)]
            try:
                rivals.append(measure(vendors_sparse, weights, n))
            except (RuntimeError, AssertionError) as error:
                print(f"The vendor's sparse library is left out: {error}", file=sys.stderr)
                rivals.append(float("nan"))
            cells = [f"{t:.1f}" for t in (own, *rivals)] + [f"{t / own:.2f}" for t in rivals]
            print(f"| {m}x{k} | {n} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
