"""How many blocks of a kernel share an SM, and what would make room for more."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

from twofour import _gpu
from twofour.gpu._catalog import (
    Gpu,
    GpuLike,
    capability_of,
    figure,
    find_with_arch,
    is_amd,
    unconfirmed_note,
)
from twofour.gpu._ptxas import Kernel, read_kernels
from twofour.gpu._text import count, size

_RESOURCES = ("warps", "registers", "shared", "barriers", "blocks")
_SHARED_WITHOUT_OPT_IN = 48 * 1024


class Launch(NamedTuple):
    threads: int
    registers: int
    shared: int
    barriers: int
    carveout: int


@dataclass(frozen=True)
class Occupancy:
    """A launch, and how it fills one SM."""

    kernel: str | None  # its name, if it came from a log
    arch: str
    threads: int
    registers: int
    shared: int
    barriers: int
    carveout: int
    blocks_per_sm: int
    warps_per_sm: int
    occupancy: float  # the share of the SM's warp slots in use, 0 to 1
    limited_by: tuple[str, ...]  # among "warps", "registers", "shared", "barriers" and "blocks"
    blocks_allowed: dict[str, int | None]  # by each of those alone; None is any number
    allocated_registers: int  # per block, after rounding
    allocated_shared: int  # likewise, with the driver's share
    cannot_launch: str | None  # the limits that it breaks
    one_more_block: dict[str, int] | None  # the arguments to lower, and to what
    best_threads: int | None  # the largest block with the best occupancy
    best_occupancy: float
    notes: tuple[str, ...]


def occupancy(
    arch: GpuLike,
    threads: int | None = None,
    registers: int = 0,
    shared: int | str = 0,
    *,
    barriers: int = 1,
    carveout: int = 100,
) -> Occupancy:
    """The occupancy of a launch, as the CUDA runtime counts it.

    `threads` is per block and defaults to the best size. `registers` is per thread. `shared` is
    per block, static and dynamic together. `carveout` is the percentage of shared memory that the
    SM is asked to keep from L1. A launch that is too large has zero blocks, and is no error.
    """
    gpu = find_with_arch(arch)
    capability, warp = capability_of(gpu), int(figure(gpu, "warp_size"))
    launch = Launch(
        warp if threads is None else count("threads", threads),
        count("registers", registers),
        size("shared", shared),
        count("barriers", barriers),
        count("carveout", carveout),
    )
    best = launch._replace(threads=_gpu.best_block_size(capability, launch) or warp)
    best_warps = _gpu.resident_warps(capability, best)
    if threads is None:
        launch = best
    found = _gpu.occupancy(capability, launch)
    allowed = dict(zip(_RESOURCES, found["blocks_allowed"], strict=True))
    slots = figure(gpu, "warps_per_sm")
    return Occupancy(
        kernel=None,
        arch=str(gpu.arch),
        **launch._asdict(),
        blocks_per_sm=found["blocks"],
        warps_per_sm=found["warps"],
        occupancy=found["warps"] / slots,
        limited_by=tuple(name for name, most in allowed.items() if most == found["blocks"]),
        blocks_allowed={name: None if n == _gpu.UNLIMITED else n for name, n in allowed.items()},
        allocated_registers=found["registers_per_block"],
        allocated_shared=found["shared_per_block"],
        cannot_launch=found["broken_limits"] or None,
        one_more_block=found["one_more_block"] and _changes(launch, found["one_more_block"]),
        best_threads=best.threads if best_warps else None,
        best_occupancy=best_warps / slots,
        notes=_notes(gpu, launch) if found["blocks"] else (),
    )


def occupancy_from_log(
    log: str,
    arch: GpuLike | None = None,
    threads: int | None = None,
    shared: int | str = 0,
    *,
    carveout: int = 100,
) -> list[Occupancy]:
    """The occupancy of every kernel in the text that ``nvcc -Xptxas -v`` prints.

    A log knows neither the block size nor the dynamic shared memory: `threads` defaults to each
    kernel's best, and `shared` is added to its static amount. With `arch`, a kernel that was
    compiled for several targets is reported for that one.
    """
    kernels = read_kernels(log)
    gpu = None if arch is None else find_with_arch(arch)
    if gpu:
        native = {kernel.symbol for kernel in kernels if _is_for(kernel, gpu)}
        kernels = [one for one in kernels if one.symbol not in native or _is_for(one, gpu)]

    results = []
    for kernel in kernels:
        target = gpu or kernel.target
        if target is None:
            raise ValueError(f"the log names no target for {kernel.symbol}; give an architecture")
        result = occupancy(
            target,
            threads,
            kernel.registers,
            kernel.shared + size("shared", shared),
            barriers=kernel.barriers,
            carveout=carveout,
        )
        notes = result.notes
        if kernel.spills:
            notes += (f"Spills {kernel.spills} bytes already; fewer registers would spill more.",)
        if gpu and kernel.target and not _is_for(kernel, gpu):
            notes += (f"Compiled for {kernel.target}; its registers may differ on {gpu.arch}.",)
        name = _gpu.demangle(kernel.symbol)
        results.append(dataclasses.replace(result, kernel=name, notes=notes))
    return results


def launch_of(result: Occupancy) -> Launch:
    return Launch(*(getattr(result, field) for field in Launch._fields))


def _is_for(kernel: Kernel, gpu: Gpu) -> bool:
    return str(kernel.target).rstrip("af") == gpu.arch


def _changes(before: Launch, after: list[int]) -> dict[str, int]:
    fields = zip(Launch._fields, before, after, strict=True)
    return {name: new for name, old, new in fields if new != old}


def _notes(gpu: Gpu, launch: Launch) -> tuple[str, ...]:
    notes = unconfirmed_note(gpu, "registers_per_sm", "shared_kib_per_sm")
    if is_amd(gpu):
        notes += ("For AMD, an SM is a compute unit, a warp a wave of 64, and shared memory LDS.",)
    elif launch.shared > _SHARED_WITHOUT_OPT_IN:
        notes += (
            "Shared memory over 48 KiB must be dynamic, and allowed through "
            "cudaFuncAttributeMaxDynamicSharedMemorySize.",
        )
    most = figure(gpu, "registers_per_thread")
    if launch.registers > most:
        notes += (
            f"The runtime would take it, but no {gpu.arch} kernel has over {most:g} registers.",
        )
    return notes
