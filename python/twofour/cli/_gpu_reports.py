"""The answers as text for a terminal."""

import itertools
from collections.abc import Iterable, Sequence

from twofour._base.text import print_table
from twofour.gpu._catalog import TYPES, Fact, Gpu, cards_of, chips, figure, is_architecture
from twofour.gpu._latency import Latency
from twofour.gpu._mig import Partition, Profile
from twofour.gpu._occupancy import Occupancy
from twofour.gpu._plan import Cost, Plan, Total
from twofour.gpu._text import format_seconds, format_size

_FACT_LABELS = {
    "sms": "SMs",
    "clock_mhz": "boost clock, MHz",
    "memory_gib": "memory, GiB",
    "bandwidth_gbs": "bandwidth, GB/s",
    "l2_mib": "L2, MiB",
    "nvlink_gbs": "NVLink, GB/s both ways",
    "pcie_generation": "PCIe generation",
    "f64_tensor": "f64 tensor, Top/s",
    **{f"{t}_{kind}": f"{t} {kind}, Top/s" for t in TYPES for kind in ("dense", "sparse")},
    "fp32_lanes": "FP32 lanes per SM",
    "schedulers": "schedulers per SM",
    "issue_slots": "issue slots a cycle",
    "warp_size": "threads per warp",
    "warps_per_sm": "warps per SM",
    "blocks_per_sm": "blocks per SM",
    "registers_per_sm": "registers per SM",
    "registers_per_thread": "registers per thread",
    "shared_kib_per_sm": "shared KiB per SM",
    "shared_kib_per_block": "shared KiB per block",
    "arithmetic_latency": "arithmetic latency, cycles",
    "memory_latency": "memory latency, cycles",
    "shuffle": "warp shuffles",
    "dynamic_parallelism": "dynamic parallelism",
    "hyper_q": "Hyper-Q",
    "managed_memory": "managed memory",
    "cp_async": "cp.async",
    "l2_residency": "L2 residency",
    "mig": "MIG",
}
_RESOURCE_LABELS = {
    "warps": "warp slots",
    "registers": "registers",
    "shared": "shared memory",
    "barriers": "barriers",
    "blocks": "block slots",
}
_AMOUNT_LABELS = {
    "threads": "threads per block",
    "registers": "registers per thread",
    "shared": "bytes of shared memory",
    "barriers": "barriers",
}


def _notes(notes: Iterable[str]) -> None:
    if lines := list(dict.fromkeys(notes)):
        print("", *lines, sep="\n")


def _value(fact: Fact | None) -> str:
    if fact is None:
        return "-"
    if isinstance(fact.value, bool):
        return "yes" if fact.value else "no"
    return fact.value if isinstance(fact.value, str) else f"{fact.value:g}"


def show_catalog(gpus: Sequence[Gpu]) -> None:
    def table(kind: str, chosen: list[Gpu], columns: dict[str, str]) -> None:
        rows = []
        for gpu in chosen:
            facts = [gpu.facts.get(key) for key in columns]
            cells = [_value(f) + ("?" if f and not f.confirmed else "") for f in facts]
            kin = chips().get(gpu.name, "") if is_architecture(gpu) else gpu.arch or ""
            rows.append([gpu.name, f"{gpu.generation or '-'} {kin}", *cells])
        print_table([[kind, "generation", *columns.values()], *rows])
        print()

    table(
        "card",
        [gpu for gpu in gpus if not is_architecture(gpu)],
        {"sms": "SMs", "memory_gib": "GiB", "bandwidth_gbs": "GB/s"}
        | {"f16_dense": "f16 Top/s", "f16_sparse": "sparse"},
    )
    table(
        "architecture",
        [gpu for gpu in gpus if is_architecture(gpu)],
        {"fp32_lanes": "lanes", "warps_per_sm": "warps", "blocks_per_sm": "blocks"}
        | {"registers_per_sm": "registers", "shared_kib_per_sm": "shared KiB"},
    )
    print("? marks an unconfirmed figure. Name one or more to see every fact with its source.")


def show_facts(gpus: Sequence[Gpu]) -> None:
    sources: dict[str, int] = {}

    def cell(fact: Fact | None) -> str:
        if fact is None:
            return "-"
        if not fact.confirmed:
            return f"{_value(fact)} [?]"
        return f"{_value(fact)} [{sources.setdefault(fact.source, len(sources) + 1)}]"

    rows = [
        ["generation", *(gpu.generation or "-" for gpu in gpus)],
        ["architecture", *(gpu.arch or "-" for gpu in gpus)],
        ["its flagship chip", *(chips().get(str(gpu.arch), "-") for gpu in gpus)],
    ]
    if any(map(is_architecture, gpus)):
        cards = ([card.name for card in cards_of(gpu) if gpu.arch] or ["-"] for gpu in gpus)
        rows += map(list, itertools.zip_longest(["its cards"], *cards, fillvalue=""))
    present = dict.fromkeys(key for gpu in gpus for key in gpu.facts)
    instructions = [key for key in present if key not in _FACT_LABELS]
    for key in [*(key for key in _FACT_LABELS if key in present), *instructions]:
        rows.append([_FACT_LABELS.get(key, key), *(cell(gpu.facts.get(key)) for gpu in gpus)])
    if not instructions and all(gpu.arch for gpu in gpus):
        rows.append(["sparse instructions", *("none" for _ in gpus)])
    print_table([["", *(gpu.name for gpu in gpus)], *rows])
    legend = [f"[{number}] {source}" for source, number in sources.items()]
    if not all(fact.confirmed for gpu in gpus for fact in gpu.facts.values()):
        legend.append("[?] unconfirmed")
    legend.append("A dash: it has none, or none is listed. Top/s: 10^12 operations a second.")
    _notes(legend)


def _limits(result: Occupancy) -> str:
    return ", ".join(_RESOURCE_LABELS[name] for name in result.limited_by)


def _advice(result: Occupancy) -> str:
    if not result.one_more_block:
        return "not possible"
    cuts = [
        f"give up {getattr(result, name) - left} {_AMOUNT_LABELS[name]}, down to {left}"
        for name, left in result.one_more_block.items()
    ]
    return "; ".join(cuts)


def show_occupancy(result: Occupancy) -> None:
    print(
        f"{result.arch}: {result.threads} threads, {result.registers} registers a thread, "
        f"{result.shared} bytes of shared memory a block\n"
    )
    allowed = (
        f"{_RESOURCE_LABELS[k]} {n}" for k, n in result.blocks_allowed.items() if n is not None
    )
    best = f"{result.best_threads} threads, for {result.best_occupancy:.0%}"
    rows = [
        ("blocks per SM", result.blocks_per_sm),
        ("warps per SM", f"{result.warps_per_sm} ({result.occupancy:.0%} occupancy)"),
        ("cannot launch", result.cannot_launch),
        ("limited by", _limits(result)),
        ("blocks allowed by", ", ".join(allowed)),
        (
            "a block takes",
            f"{result.allocated_registers} registers, {result.allocated_shared} bytes",
        ),
        ("for one more block", _advice(result)),
        ("best block size", best if result.best_threads else "none can run"),
    ]
    print_table(row for row in rows if row[1] is not None)
    _notes(result.notes)


def show_kernels(results: Sequence[Occupancy]) -> None:
    """Names go on lines of their own: those of templates run to thousands of characters."""
    for index, result in enumerate(results):
        print(f"\n{result.kernel}" if index else result.kernel)
        show_occupancy(result)


def show_latency(result: Latency) -> None:
    print(f"{result.gpu}: in flight = rate x latency, for each SM")
    print(f"\nArithmetic needs {result.arithmetic.warps_needed} warps")
    print(*(f"  {line}" for line in result.arithmetic.working), sep="\n")
    if memory := result.memory:
        print(f"\nMemory needs {memory.warps_needed} warps, or {memory.stages_needed} stages")
        print(*(f"  {line}" for line in memory.working), sep="\n")
    _notes(result.notes)


def _starts(profile: Profile) -> str:
    return ",".join(map(str, profile.starts)) + ("" if profile.starts_confirmed else " ?")


def show_profiles(card: Gpu, profiles: Sequence[Profile]) -> None:
    print(f"{card.name}: {figure(card, 'sms'):g} SMs, 7 compute slices, 8 memory slices\n")
    rows = [
        (
            *(one.name, one.id, one.compute_slices, one.memory_slices, one.sms),
            *(format_size(one.memory), one.most, _starts(one)),
        )
        for one in profiles
    ]
    headers = ["profile", "ID", "compute", "memory", "SMs", "usable", "most", "may start at"]
    print_table([headers, *rows])
    _notes("? marks what is unconfirmed." for one in profiles if not one.starts_confirmed)


def show_partition(result: Partition) -> None:
    rows = []
    for one in result.instances:
        slices = "-"
        if one.profile and one.start is not None:
            slices = ("." * one.start + "#" * one.profile.memory_slices).ljust(8, ".")
        held = [] if one.needed is None else [one.model, format_size(one.needed)]
        kind = [one.profile.name, format_size(one.profile.memory)] if one.profile else ["-", "-"]
        rows.append([*kind, "-" if one.start is None else one.start, slices, *held])
    headers = ["profile", "usable", "start", "slices", "model", "needs"]
    print(result.gpu, end="\n\n")
    print_table([headers[: max(map(len, rows))], *rows])
    _notes(result.commands or [f"No placement: {result.obstacle}."])
    _notes(result.notes)


def show_plan(result: Plan) -> None:
    def cost(one: Cost) -> str:
        return f"{format_seconds(one.seconds)}, {one.bound_by}" if one.bound_by else "-"

    def memory(total: Total) -> str:
        return f"{format_size(total.memory)}, {'fits' if total.fits else 'does not fit'}"

    where = f"{result.gpu} {result.mig or ''}".strip()
    width = f"{result.tensor_parallel} x " if result.tensor_parallel > 1 else ""
    print(
        f"{width}{where}, {result.dtype}, batch {result.batch}: {result.bandwidth / 1e9:.4g} GB/s, "
        f"{result.dense_peak / 1e12:.4g} Top/s dense, {result.sparse_peak / 1e12:.4g} sparse\n"
    )
    rows = []
    for one in result.layers:
        layer = one.layer
        gain = {"sparse": f"{one.speedup:.2f}x", "dense": "stays dense", "lookup": "lookup"}
        shape = f"{layer.rows}x{layer.cols}" + f" {layer.dtype}" * (layer.dtype != result.dtype)
        link = [format_seconds(one.all_reduce_seconds)] if one.all_reduce_seconds else []
        costs = cost(one.dense), cost(one.sparse)
        rows.append([layer.name, shape, layer.count, *costs, gain[layer.role], *link])
    headers = ["layer", "shape", "count", "dense, bound by", "2:4, bound by", "gain", "all-reduce"]
    print_table([headers[: max(map(len, rows))], *rows])
    print()
    totals = result.dense, result.sparse
    print_table(
        [
            ["for each card", "dense", "2:4"],
            [f"memory, of {format_size(result.capacity)}", *map(memory, totals)],
            ["time, at least", *(format_seconds(total.seconds) for total in totals)],
        ],
    )
    print(f"\nRoofline bound on the speed-up: {result.speedup_bound:.2f}x")
    _notes(result.notes)
