"""Walks a model part by part, and prunes each from the inputs that the pruned model gives it."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import nn

from twofour._base.quantization import Quantization
from twofour._base.text import size
from twofour.checkpoint._manifest import Layout, scales_name
from twofour.checkpoint._roles import is_expert
from twofour.checkpoint._tensors import about
from twofour.torch._data.decoder_inputs import with_decoder_inputs
from twofour.torch._pruning import memory, one_shot
from twofour.torch._pruning.chains import Chains, Part, Sample
from twofour.torch._pruning.methods import METHODS, Method
from twofour.torch._pruning.permute import permute
from twofour.torch._pruning.reconstruct import reconstruct
from twofour.torch._pruning.rounding import prune_and_round
from twofour.torch._pruning.statistics import Moments
from twofour.torch._pruning.visit import Visit
from twofour.torch._running.arithmetic import (
    LIBRARY_BYTES,
    fastest_type,
    memory_of,
    multiply_adds_per_second,
)
from twofour.torch._running.blocks import find_blocks
from twofour.torch._running.weights import Progress, Tensors, Weights, evaluating
from twofour.torch._warnings import warn

EPOCHS = 3


@dataclass(frozen=True)
class Settings:
    method: str = "reconstruct"
    epochs: int = EPOCHS
    permute: bool = False
    seed: int = 0
    quantization: Quantization | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(
                f"unknown method {self.method!r}; choose from {', '.join(METHODS)}, or "
                "without calibration magnitude"
            )
        if self.epochs < 0:
            raise ValueError(f"epochs is {self.epochs}, but cannot be negative")
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"the seed is {self.seed}, expected 0 to 2^32 - 1")


class Results(Protocol):
    """The tensors that pruning has changed so far. A quantized one is float32, which holds codes
    times scales exactly, and has the scales of its stack of matrices under `scales_name`."""

    @property
    def tensors(self) -> Tensors: ...

    def stored_type(self, name: str) -> torch.dtype: ...

    def add(self, tensors: Tensors) -> None:
        """Takes all that one part changed."""


def _find_parts(weights: Weights, layouts: Mapping[str, Layout]) -> list[Part]:
    blocks = find_blocks(weights.model)
    chosen = {id(weights.originals[name]) for name in layouts}
    parts: list[Part] = []
    covered: set[nn.Module] = set()
    for name, module in weights.model.named_modules():
        is_layer = any(id(parameter) in chosen for parameter in module.parameters(recurse=False))
        if module not in covered and (is_layer or module in blocks):
            parts.append(Part(name or type(module).__name__, module))
            covered.update(module.modules())
    if not blocks and len(parts) > 1:
        warn(
            f"{type(weights.model).__name__} has no repeated blocks, so it is pruned layer by layer"
        )
    return parts


class Pruner:
    """`batches` show how the model runs, and how much data there will be. It refuses a run that
    cannot fit in memory, so make it before any data is written."""

    def __init__(
        self,
        weights: Weights,
        layouts: Mapping[str, Layout],
        settings: Settings,
        batches: Sequence[Any],
    ) -> None:
        self._weights, self._layouts, self._settings = weights, layouts, settings
        self._method = METHODS[settings.method]
        with evaluating(weights.model):
            batches = [*with_decoder_inputs(weights, batches[:1], None), *batches[1:]]
            self._chains = Chains(weights, _find_parts(weights, layouts), batches[0])
        self._parts = [part for chain in self._chains for part in chain]
        self.left_dense: list[str] = []  # the parameters that got no data
        self._unseen: list[str] = []  # experts that got none
        self._starved: list[str] = []
        self._batches = memory.batches_like_the_first(batches)
        if (nbytes := self.nbytes()) > (limit := memory_of(weights.device)):
            raise ValueError(
                f"{settings.method} needs about {size(nbytes)} of memory, and {weights.device} has "
                f"{size(limit)}: calibrate on fewer samples, or use a faster method"
            )

    def _dtype_of(self, method: Method) -> torch.dtype:
        """Training takes up the rounding; the one-shot methods are as exact as their papers."""
        return fastest_type(self._weights.device) if method.trains else torch.float32

    def nbytes(self) -> float:
        """An estimate of the peak, at the part that takes most."""
        weights, trains = self._weights, self._method.trains
        has_hessians = not self._method.reads_diagonal or bool(self._settings.quantization)
        outside, most = set(weights.originals), 0.0
        for part in self._parts:
            outside -= (names := set(weights.names(part.module)))
            layouts = [self._layouts[name] for name in names & self._layouts.keys()]
            solving = memory.of_solving(layouts, has_hessians, trains)
            states = memory.of_states(part, self._batches, trains)
            most = max(most, self._dense_bytes(names) + solving + states)
        return LIBRARY_BYTES + self._dense_bytes(outside) + most

    def _dense_bytes(self, names: Iterable[str]) -> int:
        return 4 * sum(self._weights.originals[name].numel() for name in names)

    def seconds(self, name: str, is_self_written: bool) -> float:
        """An estimate, from the time that one batch took and the sizes of the matrices."""
        method = METHODS[name]
        passes = method.passes + 3.5 * self._settings.epochs * method.trains
        speedup = 1 if self._dtype_of(method) is torch.float32 else 1.6
        forward = self._batches * sum(part.seconds for part in self._parts)
        products = method.products + 3 * bool(self._settings.quantization)
        shapes = [layout.stored_shape for layout in self._layouts.values()]
        solving = products * sum(math.prod(shape) * shape[-1] for shape in shapes)
        seconds = passes * forward + solving / multiply_adds_per_second(self._weights.device)
        return seconds / speedup + 2 * forward * is_self_written

    def run(self, batches: Sequence[Any], results: Results, progress: Progress | None) -> None:
        """Parts that `results` has already are only run, to carry the data past them."""
        todo = [part for part in self._parts if self._layouts_of(part, results)]

        def report(part: Part, share: float) -> None:
            if progress and part in todo:
                progress(f"pruning {part.name}", (todo.index(part) + share) / len(todo))

        with evaluating(self._weights.model):
            batches = with_decoder_inputs(self._weights, batches, progress)
            for chain in self._chains:
                if any(part in todo for part in chain):
                    self._walk(chain, batches, results, report)
        self._warn_of_scarce_data()
        if progress:
            progress("pruning", 1)

    def _walk(
        self,
        chain: list[Part],
        batches: Sequence[Any],
        results: Results,
        report: Callable[[Part, float], None],
    ) -> None:
        samples = self._chains.capture(chain, batches, results.tensors)
        dense = self._dense_inputs(chain, batches, samples, results)
        for position, part in enumerate(chain):
            report(part, 0)
            visit = Visit(self._weights, part, position, samples, self._dtype_of(self._method))
            self._advance(visit, dense, results, functools.partial(report, part))
            if part is not chain[-1]:
                visit.load(results.tensors)
                visit.carry(samples)

    def _layouts_of(self, part: Part, results: Results) -> dict[str, Layout]:
        names = self._weights.names(part.module)
        return {
            n: self._layouts[n] for n in names if n in self._layouts and n not in results.tensors
        }

    def _dense_inputs(
        self, chain: list[Part], batches: Sequence[Any], samples: list[Sample], results: Results
    ) -> list[Sample]:
        if not self._method.trains:
            return []
        if chain[0] is not self._parts[0]:
            dense = self._chains.capture(chain, batches, {})
            # They differ where pruning has changed which tokens a router sends this way.
            if [s.hidden.shape for s in dense] == [s.hidden.shape for s in samples]:
                return dense
        return [Sample(sample.hidden, sample.arguments) for sample in samples]

    def _advance(
        self, visit: Visit, dense: list[Sample], results: Results, report: Callable[[float], None]
    ) -> None:
        """Prunes one part, after moving the dense model's hidden states past it."""
        if dense:
            visit.load({})
            visit.carry(dense)
        if layouts := self._layouts_of(visit.part, results):
            visit.load(results.tensors)
            changed = self._prune(visit, layouts, [sample.hidden for sample in dense], report)
            exact = {*layouts, *map(scales_name, layouts)} if self._settings.quantization else ()
            stored = {
                name: t.to("cpu", torch.float32 if name in exact else results.stored_type(name))
                for name, t in changed.items()
            }
            for name, tensor in stored.items():
                if not tensor.isfinite().all():
                    raise ValueError(f"{name} would not be finite in {tensor.dtype} once pruned")
            if stored:
                results.add(stored)

    def _prune(
        self,
        visit: Visit,
        layouts: Mapping[str, Layout],
        targets: list[torch.Tensor],
        report: Callable[[float], None],
    ) -> dict[str, torch.Tensor]:
        settings = self._settings
        seed = (settings.seed * 1_000_003 + self._parts.index(visit.part)) % 2**32
        for name in layouts:
            if not visit.tensors[name].isfinite().all():
                raise ValueError(f"{name} has NaN or infinite weights")
        is_joint = settings.quantization and not self._method.trains
        moments = visit.moments(layouts, diagonal=self._method.reads_diagonal and not is_joint)
        # A whole part that the data never reaches, such as an image tower, would only be damaged.
        unseen = [n for n, stack in moments.items() if not any(m.total.any() for m in stack)]
        self.left_dense += [n for n in unseen if len(layouts[n].shape) == 3 or not is_expert(n)]
        layouts = {name: one for name, one in layouts.items() if name not in self.left_dense}
        if not layouts:
            return {}
        changed = permute(visit, layouts, moments, seed) if settings.permute else {}
        if is_joint:
            return changed | self._round(visit.tensors, layouts, moments)
        for_rounding = dict(moments) if settings.quantization else {}

        pruned, step_sizes = {}, {}
        for name, layout in layouts.items():
            stack = zip(layout.to_stack(visit.tensors[name]), moments.pop(name), strict=True)
            with about(name):
                solved = zip(*(self._solve(name, *pair) for pair in stack), strict=True)
            pruned[name], step_sizes[name] = (
                layout.from_stack(torch.stack(parts)).contiguous() for parts in solved
            )
        if targets and settings.epochs:
            random = torch.Generator().manual_seed(seed)
            pruned |= reconstruct(
                visit.forward,
                targets,
                pruned,
                step_sizes,
                settings.epochs,
                random,
                lambda share: report(0.3 + 0.65 * share),
                visit.dtype,
            )
        return changed | (self._round(pruned, layouts, for_rounding) if for_rounding else pruned)

    def _round(
        self, tensors: Tensors, layouts: Mapping[str, Layout], moments: dict[str, list[Moments]]
    ) -> dict[str, torch.Tensor]:
        rounded = {}
        for name, layout in layouts.items():
            stack = zip(layout.to_stack(tensors[name]), moments.pop(name), strict=True)
            with about(name):
                solved = zip(*(self._round_matrix(name, *pair) for pair in stack), strict=True)
            weights, rounded[scales_name(name)] = map(torch.stack, solved)
            rounded[name] = layout.from_stack(weights).contiguous()
        return rounded

    def _round_matrix(
        self, name: str, weight: torch.Tensor, moments: Moments
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """A one-shot method prunes in the same pass; `reconstruct` has done so already."""
        method, quantization = self._method, self._settings.quantization
        assert quantization
        hessian = self._hessian(name, moments, is_noted=method.trains)
        if hessian is None:
            hessian = torch.eye(weight.shape[1], device=weight.device)
        mask = method.mask(weight, hessian) if method.mask else None
        return prune_and_round(weight, hessian, quantization, mask)

    def _hessian(self, name: str, moments: Moments, is_noted: bool = False) -> torch.Tensor | None:
        """None for a matrix that got no input. Scarce data is noted, for a warning at the end."""
        is_seen = bool(moments.total.any())
        if not is_noted and (not is_seen or moments.count < len(moments.total)):
            (self._starved if is_seen else self._unseen).append(name)
        if not is_seen:
            return None
        return moments.with_prior() if self._method.needs_prior else moments.mean()

    def _solve(
        self, name: str, weight: torch.Tensor, moments: Moments
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The pruned matrix, and how far one step of training should move each of its weights."""
        if (hessian := self._hessian(name, moments)) is None:
            return one_shot.magnitude(weight), torch.zeros_like(weight)
        if self._method.trains and self._layouts[name].is_convolution:
            hessian = moments.with_filters(weight)
        pruned = self._method.solve(weight, hessian)
        if not self._method.trains:
            return pruned, weight.new_zeros(()).expand_as(weight)
        scales = one_shot.input_scales(hessian)
        return pruned, (weight * scales).abs().mean(1, keepdim=True) / scales

    def _warn_of_scarce_data(self) -> None:
        if len(self.left_dense) == len(self._layouts):
            raise ValueError("no chosen layer got any input from the calibration data")
        if self.left_dense:
            warn(
                f"{len(self.left_dense)} layers got no input from the calibration data and stayed "
                f"dense, the first {self.left_dense[0]}"
            )
        if self._unseen:
            warn(
                f"{len(self._unseen)} matrices got no input from the calibration data and were "
                f"pruned by magnitude, the first in {self._unseen[0]}"
            )
        if self._starved:
            warn(
                f"too little calibration: {len(self._starved)} matrices saw fewer positions than "
                f"they have inputs, the first in {self._starved[0]}; more data will do better"
            )
