"""What it takes to hide latency, by Little's law."""

from dataclasses import dataclass

from twofour import _gpu
from twofour.gpu._catalog import (
    Gpu,
    GpuLike,
    capability_of,
    figure,
    find_with_arch,
    unconfirmed_note,
)
from twofour.gpu._occupancy import occupancy
from twofour.gpu._text import count, format_size, size

_MEMORY_FIGURES = ("bandwidth_gbs", "clock_mhz", "sms")


@dataclass(frozen=True)
class Arithmetic:
    """Per SM. `working` is the calculation, one step a line."""

    latency: float
    in_flight: int  # warp instructions, for every issue slot to be used
    fp32_in_flight: int  # the same for the FP32 lanes alone
    least_ilp: int
    warps_needed: int
    ilp_needed: int
    working: tuple[str, ...]


@dataclass(frozen=True)
class Memory:
    """Per SM. `working` is the calculation, one step a line."""

    latency: float
    bytes_per_cycle: float
    bytes_in_flight: float
    warps_needed: int
    loads_needed: int
    stages_needed: int
    working: tuple[str, ...]


@dataclass(frozen=True)
class Latency:
    """What one SM must keep in flight. `memory` is None for an architecture without a card."""

    gpu: str
    arithmetic: Arithmetic
    memory: Memory | None
    notes: tuple[str, ...]


def latency(
    gpu: GpuLike,
    *,
    warps: int | None = None,
    ilp: int = 1,
    loads: int = 1,
    load_bytes: int = 4,
    stage: int | str = "16K",
    blocks: int = 1,
    arithmetic_latency: float | None = None,
    memory_latency: float | None = None,
) -> Latency:
    """The warps, instruction-level parallelism and pipeline stages that hide latency.

    The warps needed follow from `ilp` (independent instructions per warp), or from `loads` of
    `load_bytes` in flight per thread. The ILP and the loads needed follow from the resident
    `warps`, by default a full SM. The stages follow from the size of a `stage` and the resident
    `blocks`. Latencies are in SM cycles, and default to those that `info` gives.
    """
    found = find_with_arch(gpu)
    slots = int(figure(found, "warps_per_sm"))
    warps = slots if warps is None else count("warps", warps)
    used = []
    if arithmetic_latency is None:
        used.append("arithmetic_latency")
        arithmetic_latency = figure(found, "arithmetic_latency")
    arithmetic = _arithmetic(found, arithmetic_latency, count("ilp", ilp), warps)
    notes = []
    if arithmetic.warps_needed > slots:
        notes.append(f"An SM holds {slots} warps, so arithmetic needs more ILP.")

    memory = None
    if missing := [key for key in _MEMORY_FIGURES if key not in found.facts]:
        notes.append(f"The memory side needs a card, with figures for {', '.join(missing)}.")
    else:
        used += _MEMORY_FIGURES
        if memory_latency is None:
            used.append("memory_latency")
            memory_latency = figure(found, "memory_latency")
        stage, blocks = size("stage", stage), count("blocks", blocks)
        work = count("load_bytes", load_bytes), count("loads", loads), warps, stage, blocks
        memory = _memory(found, memory_latency, work)
        if memory.warps_needed > slots:
            notes.append(f"An SM holds {slots} warps, so memory needs more or wider loads.")
        ring = memory.stages_needed * stage
        if occupancy(found, threads=1, shared=ring).blocks_per_sm < blocks:
            notes.append(f"An SM cannot hold {blocks} x {format_size(ring)} of stages.")
        notes.append("Latency grows as the memory gets busy, so take these as lower limits.")
    return Latency(found.name, arithmetic, memory, (*notes, *unconfirmed_note(found, *used)))


def _arithmetic(gpu: Gpu, cycles: float, ilp: int, warps: int) -> Arithmetic:
    need = _gpu.hide_arithmetic(capability_of(gpu), cycles, ilp, warps)
    slots, lanes, schedulers = (figure(gpu, k) for k in ("issue_slots", "fp32_lanes", "schedulers"))
    in_flight, least_ilp = need["in_flight"], need["least_ilp"]
    working = [
        f"{cycles:g} cycles x {slots:g} issued a cycle = {in_flight} warp instructions in flight"
    ]
    if need["fp32_in_flight"] < in_flight:
        working.append(f"({need['fp32_in_flight']} would fill the {lanes:g} FP32 lanes alone)")
    if ilp < least_ilp:
        working.append(f"its schedulers issue pairs, so no ILP under {least_ilp} is enough")
    working += [
        f"{in_flight} / ILP {max(ilp, least_ilp)} -> {need['warps_needed']} warps, "
        f"evenly over {schedulers:g} schedulers",
        f"{in_flight} / {warps} warps -> ILP {need['ilp_needed']}",
    ]
    return Arithmetic(cycles, **need, working=tuple(working))


def _memory(gpu: Gpu, cycles: float, work: tuple[int, int, int, int, int]) -> Memory:
    gbs, mhz, sms = (figure(gpu, key) for key in _MEMORY_FIGURES)
    warp = int(figure(gpu, "warp_size"))
    need = _gpu.hide_memory(gbs * 1e9, mhz * 1e6, cycles, int(sms), warp, work)
    load_bytes, loads, warps, stage, blocks = work
    rate, in_flight = f"{need['bytes_per_cycle']:.2f}", f"{need['bytes_in_flight']:.0f}"
    working = (
        f"{gbs:g} GB/s / {mhz:g} MHz / {sms:g} SMs = {rate} bytes a cycle for each SM",
        f"{rate} x {cycles:g} cycles = {in_flight} bytes in flight",
        f"{in_flight} / ({warp} threads x {loads} x {load_bytes} bytes) -> "
        f"{need['warps_needed']} warps",
        f"{in_flight} / ({warps} warps x {warp} threads x {load_bytes} bytes) -> "
        f"{need['loads_needed']} in flight per thread",
        f"{in_flight} / ({blocks} x {stage} bytes a stage) + 1 being read -> "
        f"{need['stages_needed']} stages",
    )
    return Memory(cycles, **need, working=working)
