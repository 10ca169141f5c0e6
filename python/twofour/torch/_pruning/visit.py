"""One part of a chain while it is worked on: its tensors, and the calls of it."""

from collections.abc import Mapping

import torch

from twofour.checkpoint._manifest import Layout
from twofour.torch._pruning.chains import Part, Sample, run_part
from twofour.torch._pruning.statistics import Moments, Recorder
from twofour.torch._running.arithmetic import products_in
from twofour.torch._running.heap import trimming
from twofour.torch._running.weights import Tensors, Weights, is_matrix


class Visit:
    """`samples` are the pruned model's calls of the chain. Products run in `dtype`."""

    def __init__(
        self, weights: Weights, part: Part, position: int, samples: list[Sample], dtype: torch.dtype
    ) -> None:
        self._weights, self._position = weights, position
        self.part, self.samples, self.dtype = part, samples, dtype
        self.tensors: dict[str, torch.Tensor] = {}

    def load(self, changes: Tensors) -> None:
        self.tensors = self._weights.read(self._weights.names(self.part.module), changes)

    def private_tensors(self) -> dict[str, torch.Tensor]:
        return {name: t for name, t in self.tensors.items() if name not in self._weights.tied}

    def _run(self, sample: Sample, changes: Tensors, dtype: torch.dtype) -> torch.Tensor:
        tensors = {**self.tensors, **changes}
        with (
            self._weights.using(self.part.module, tensors),
            products_in(dtype, self._weights.device),
        ):
            return run_part(self.part, sample.arguments[self._position], sample.hidden).float()

    def _matrices(self) -> dict[str, torch.Tensor]:
        """Converted once, rather than at each call."""
        return {
            name: tensor.to(self.dtype).contiguous()
            for name, tensor in self.tensors.items()
            if is_matrix(self._weights.originals[name])
        }

    def forward(self, index: int, changes: Tensors) -> torch.Tensor:
        return self._run(self.samples[index], changes, self.dtype)

    def exact_forward(self, changes: Tensors) -> torch.Tensor:
        return self._run(self.samples[0], changes, torch.float32)

    def carry(self, samples: list[Sample]) -> None:
        """Moves the samples on to the next part."""
        matrices = self._matrices()
        for sample in trimming(samples):
            sample.hidden = self._run(sample, matrices, self.dtype)

    def moments(self, layouts: Mapping[str, Layout], diagonal: bool) -> dict[str, list[Moments]]:
        matrices = self._matrices()
        recorder = Recorder(matrices, layouts, diagonal)
        with recorder:
            for index in range(len(self.samples)):
                self.forward(index, matrices)
        for name, stack in recorder.moments.items():
            if not all(one.total.sum().isfinite() for one in stack):
                raise ValueError(
                    f"the inputs of {name} are NaN, infinite or too large to square: check the "
                    "calibration data and the weights before it"
                )
        return recorder.moments
