"""The table of GPUs: finding one by name, and describing one that is not listed."""

import functools
import itertools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from twofour import _gpu
from twofour.gpu._text import near_matches

TYPES = tuple(_gpu.Type.__members__)

_WHOLE_FIGURES = ("sms", "pcie_generation")
_CARD_FIGURES = (
    *_WHOLE_FIGURES,
    *("clock_mhz", "memory_gib", "bandwidth_gbs", "l2_mib", "nvlink_gbs", "f64_tensor"),
    *(f"{name}_{kind}" for name in TYPES for kind in ("dense", "sparse")),
)

# Systems on a chip, which nobody means by the bare name of a generation.
_EMBEDDED = {"sm_32", "sm_53", "sm_62", "sm_72", "sm_87", "sm_88", "sm_101", "sm_110", "sm_121"}
_OTHER_CHIPS = {"gm204": "sm_52", "tu104": "sm_75", "tu117": "sm_75", "ad104": "sm_89"}
_CAPABILITY = re.compile(r"(?:sm|compute|cc)?[ _-]?(\d{1,2})\.?(\d)[af]?")
_FILLER = re.compile(r"nvidia|geforce|tesla|amd|instinct|lovelace|hbm\d?e?|[^a-z0-9]")


@dataclass(frozen=True)
class Fact:
    """One figure, and where it was read. `confirmed` is false if it was found in no source."""

    value: float | bool | str
    source: str
    confirmed: bool = True


@dataclass(frozen=True)
class Gpu:
    """A card, or an architecture alone. `facts` leaves out what it has none of."""

    name: str
    arch: str | None  # "sm_86" or "gfx942"; None for a described card that names none
    generation: str | None
    facts: Mapping[str, Fact]


GpuLike: TypeAlias = Gpu | str | os.PathLike[str]


def info(*names: GpuLike) -> list[Gpu]:
    """The facts of each GPU named, or of every card and architecture if none is.

    A generation such as "Ampere" gives one card for each of its architectures that has any.
    """
    if not names:
        return [*_cards().values(), *_architectures().values()]
    found: list[Gpu] = []
    for name in names:
        family = _generation(name) if isinstance(name, str) else []
        found += [cards[0] for arch in family if (cards := cards_of(arch))] or [find(name)]
    return found


def describe(name: str, arch: str | None = None, **figures: float) -> Gpu:
    """A card that is not listed.

    `arch` brings the facts of the SM. The figures have the keys that `info` gives for a card,
    such as ``sms``, ``clock_mhz``, ``memory_gib``, ``bandwidth_gbs``, ``f16_dense`` and
    ``f16_sparse`` (10^12 operations a second). Give those that your question needs.
    """
    facts = {}
    for key, value in figures.items():
        if key not in _CARD_FIGURES:
            near = near_matches(key, {known: known for known in _CARD_FIGURES}) or _CARD_FIGURES
            raise ValueError(f"{name}: unknown figure {key!r}; try {', '.join(near)}")
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= 1e5:
            raise ValueError(f"{name}: {key} must be above 0 and at most 100000, got {value!r}")
        if key in _WHOLE_FIGURES and value % 1:
            raise ValueError(f"{name}: {key} must be a whole number, got {value}")
        facts[key] = Fact(value, "your description")
    return _card(name, None if arch is None else find_with_arch(arch), facts)


def find(name: GpuLike) -> Gpu:
    """The one GPU that a name means."""
    if isinstance(name, Gpu):
        return name
    if isinstance(name, os.PathLike) or str(name).lower().endswith(".json"):
        return _read_description(Path(name))
    text = str(name).strip().lower()
    if capability := _CAPABILITY.fullmatch(text):
        text = f"sm{capability[1]}{capability[2]}"
    key = _FILLER.sub("", text)
    if key in _spellings():
        return {**_cards(), **_architectures()}[_spellings()[key]]
    family = _generation(text)
    if len(family) == 1:
        return family[0]
    if family:
        choices = ", ".join(_with_chip(arch) for arch in family)
        raise ValueError(f"{name!r} is ambiguous: {choices}")
    generations = {str(arch.generation) for arch in _architectures().values()}
    near = near_matches(key, _spellings() | {known.lower(): known for known in generations})
    hint = f"near matches: {', '.join(near)}" if near else "`twofour gpu info` lists them all"
    raise ValueError(f"unknown GPU {name!r}; {hint}")


def find_with_arch(name: GpuLike) -> Gpu:
    gpu = find(name)
    if gpu.arch is None:
        raise ValueError(f"{gpu.name} names no architecture, so the limits of its SM are unknown")
    return gpu


def find_card(name: GpuLike) -> Gpu:
    gpus = info(name)
    if isinstance(name, str) and _generation(name):
        choices = [card for gpu in gpus for card in cards_of(gpu)]
    elif is_architecture(gpus[0]):
        choices = cards_of(gpus[0])
    else:
        return gpus[0]
    hint = ", ".join(card.name for card in choices) or "describe one in a JSON file"
    raise ValueError(f"{name} is an architecture, and this needs a card: {hint}")


def is_architecture(gpu: Gpu) -> bool:
    return gpu.name == gpu.arch


def cards_of(arch: Gpu) -> list[Gpu]:
    return [card for card in _cards().values() if card.arch == arch.arch]


def capability_of(gpu: Gpu) -> int:
    return int(str(gpu.arch).removeprefix("sm_").removeprefix("gfx"))


def is_amd(gpu: Gpu) -> bool:
    return gpu.arch == _arch_name(_gpu.CDNA3)


def figure(gpu: Gpu, key: str, default: float | None = None) -> float:
    if key in gpu.facts:
        return float(gpu.facts[key].value)
    if default is None:
        raise ValueError(f"{gpu.name} has no figure for {key}, which this needs")
    return default


def unconfirmed_note(gpu: Gpu, *keys: str) -> tuple[str, ...]:
    """A warning if an answer rests on unconfirmed figures."""
    doubtful = [key for key in keys if key in gpu.facts and not gpu.facts[key].confirmed]
    return (f"Unconfirmed figures for {gpu.name}: {', '.join(doubtful)}.",) if doubtful else ()


def _arch_name(number: int) -> str:
    return f"gfx{number}" if number == _gpu.CDNA3 else f"sm_{number}"


def _facts(rows: Mapping[str, tuple[float | bool | str, str]]) -> dict[str, Fact]:
    return {
        key: Fact(_plain(value), source, source != _gpu.UNCONFIRMED)
        for key, (value, source) in rows.items()
    }


def _plain(value: float | bool | str) -> float | bool | str:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _card(name: str, arch: Gpu | None, facts: dict[str, Fact]) -> Gpu:
    if arch is None:
        return Gpu(name, None, None, facts)
    # The architecture only says that some card of it has MIG.
    common = _architectures()[str(arch.arch)].facts
    inherited = {key: fact for key, fact in common.items() if key != "mig"}
    return Gpu(name, arch.arch, arch.generation, inherited | facts)


@functools.cache
def _architectures() -> dict[str, Gpu]:
    return {
        _arch_name(number): Gpu(_arch_name(number), _arch_name(number), generation, _facts(rows))
        for number, generation, _, rows in _gpu.architectures()
    }


@functools.cache
def _cards() -> dict[str, Gpu]:
    return {
        name: _card(name, _architectures().get(_arch_name(number)), _facts(rows))
        for name, number, rows in _gpu.cards()
    }


@functools.cache
def chips() -> dict[str, str]:
    """The flagship chip of each architecture that has one."""
    return {_arch_name(number): chip for number, _, chip, _ in _gpu.architectures() if chip}


def _with_chip(arch: Gpu) -> str:
    return f"{arch.name} ({chips()[arch.name]})" if arch.name in chips() else arch.name


def _generation(name: str) -> list[Gpu]:
    key = _FILLER.sub("", name.lower())
    return [
        arch
        for arch in _architectures().values()
        if str(arch.generation).lower() == key and arch.name not in _EMBEDDED
    ]


@functools.cache
def _spellings() -> dict[str, str]:
    """Every accepted name, squeezed to letters and digits. The first card to claim one keeps it."""
    spellings: dict[str, str] = {}
    for name in _cards():
        model, *variant = name.lower().split("-")
        models = [model]
        if model in ("rtx", "gtx"):
            models, variant = [model + variant[0], variant[0]], []
        # "sxm4" may be "sxm" and "80gb" may be "80g"; either may be left out, or come first.
        forms = [(part, re.sub(r"(?<=sxm)\d|(?<=g)b", "", part), "") for part in variant]
        for first, parts in itertools.product(models, itertools.product(*forms)):
            for order in itertools.permutations(parts):
                spellings.setdefault(first + "".join(order), name)
    spellings |= {name.replace("_", ""): name for name in _architectures()}
    return spellings | {chip.lower(): name for name, chip in chips().items()} | _OTHER_CHIPS


def _read_description(path: Path) -> Gpu:
    try:
        fields = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise ValueError(f"{path} must hold one JSON object of figures")
    name, arch = fields.pop("name", path.stem), fields.pop("arch", None)
    if str(arch).lower().endswith(".json"):
        raise ValueError(f"{path}: arch must name an architecture such as sm_86, got {arch!r}")
    return describe(str(name), None if arch is None else str(arch), **fields)
