"""The fair rivals of a 2:4 model: dense ones of half the arithmetic, trained by the same loop.

python bench/_rivals.py MODEL width|depth DATA BUDGET -o FOLDER

BERT and GPT-2 only. A rival has sizes that no configuration can state, so it is pickled.
"""

import argparse
import copy
import dataclasses
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from recovery import CONTEXT
from twofour.checkpoint._source import open_source
from twofour.torch._data.batches import Batch, Inputs
from twofour.torch._data.corpus import open_corpus
from twofour.torch._data.data import Data
from twofour.torch._models.choice import choose_parameters
from twofour.torch._recovery.budget import Budget
from twofour.torch._recovery.loop import Recovery, Watcher
from twofour.torch._recovery.objective import Objective
from twofour.torch._recovery.shadow import Form
from twofour.torch._recovery.start import trained_names
from twofour.torch._recovery.student import Student
from twofour.torch._recovery.teacher import Teacher
from twofour.torch._recovery.team import Team
from twofour.torch._running.deferred import open_model
from twofour.torch._running.weights import Weights, evaluating

CPU = torch.device("cpu")
_DAMPING = 0.01


class Channels(NamedTuple):
    """Inner ones, which go in units: a head's, or one at a time."""

    makers: Sequence[nn.Module]
    reader: nn.Module
    unit: int


def _blocks(model: Any) -> Any:
    return model.transformer.h if hasattr(model, "transformer") else model.encoder.layer


def _channels(block: Any, head: int) -> Iterator[Channels]:
    if hasattr(block, "attn"):
        yield Channels([block.attn.c_attn], block.attn.c_proj, head)
        yield Channels([block.mlp.c_fc], block.mlp.c_proj, 1)
    else:
        own = block.attention.self
        yield Channels([own.query, own.key, own.value], block.attention.output.dense, head)
        yield Channels([block.intermediate.dense], block.output.dense, 1)


def _matrix(layer: Any) -> torch.Tensor:
    weight: torch.Tensor = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
    return weight.detach()


def _set(layer: Any, matrix: torch.Tensor, bias: torch.Tensor) -> None:
    layer.weight = nn.Parameter((matrix.T if isinstance(layer, Conv1D) else matrix).contiguous())
    layer.bias = nn.Parameter(bias.detach().clone())
    layer.nf = len(matrix)


def _halve(channels: Channels, hessian: torch.Tensor) -> None:
    """Drops the units that the others stand in for best, in eight rounds, as Optimal Brain Surgeon
    does, and then fits the reader to those that are left by least squares."""
    weight, unit = _matrix(channels.reader).double(), channels.unit
    hessian = hessian + _DAMPING * hessian.diagonal().mean() * torch.eye(len(hessian))
    kept, fitted, units = torch.arange(len(hessian)), weight, len(hessian) // unit
    for left in torch.linspace(units, units // 2, 9)[1:].round().int().unique().flip(0).tolist():
        inverse = hessian[kept][:, kept].inverse()
        costs = (fitted.square().sum(0) / inverse.diagonal()).view(-1, unit).sum(1)
        kept = kept.view(-1, unit)[costs.topk(left).indices.sort().values].flatten()
        fitted = torch.linalg.solve(hessian[kept][:, kept], hessian[kept] @ weight.T).T
    _set(channels.reader, fitted.float(), channels.reader.bias)
    for maker in channels.makers:  # GPT-2 makes queries, keys and values in one
        rows = (torch.arange(0, len(maker.bias), len(hessian))[:, None] + kept).flatten()
        _set(maker, _matrix(maker)[rows], maker.bias[rows])


def halve_width(model: Any, batches: Sequence[Batch]) -> None:
    head = model.config.hidden_size // model.config.num_attention_heads
    every = [channels for block in _blocks(model) for channels in _channels(block, head)]
    hessians: dict[nn.Module, Any] = {channels.reader: 0.0 for channels in every}

    def record(layer: nn.Module, inputs: Any) -> None:
        x = inputs[0].flatten(0, -2)
        hessians[layer] += (x.T @ x).double()

    hooks = [reader.register_forward_pre_hook(record) for reader in hessians]
    with evaluating(model):
        for batch in batches:
            model.base_model(**batch)
    for hook, channels in zip(hooks, every, strict=True):
        hook.remove()
        _halve(channels, hessians.pop(channels.reader))
    for block in _blocks(model):
        if hasattr(block, "attn"):
            block.attn.split_size //= 2


def halve_depth(model: Any) -> None:
    """Keeps the first of each pair of blocks, which then learns what both did."""
    del _blocks(model)[1::2]
    model.config.num_hidden_layers //= 2
    for index, block in enumerate(_blocks(model)):
        if hasattr(block, "attn"):
            block.attn.layer_idx = index


class Training(Recovery):
    """A time is CPU time, so that other load takes nothing from a rival."""

    clock = staticmethod(time.process_time)
    rate_factor = 1.0

    def _begin(self) -> Any:
        start = super()._begin()
        start.plan = start.plan._replace(rate=self.rate_factor * start.plan.rate)
        return start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "cut", "data", "budget"):
        parser.add_argument(name)
    parser.add_argument("--output", "-o", type=Path, required=True)
    parser.add_argument("--rate", type=float, default=1.0, help="times that of a 2:4 model")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    dense, team = open_model(source := open_source(options.model)), Team(CPU)
    inputs = Inputs(dense, source.folder)
    corpus = open_corpus(inputs, Data(options.data), None, CONTEXT, 0, 1)
    teacher = Teacher.of(dense, team, False)
    model = copy.deepcopy(teacher.model)
    if options.cut == "width":
        halve_width(model, corpus.calibration)
    else:
        halve_depth(model)
        teacher.blocks = teacher.blocks[1::2]
    weights, chosen = Weights(model, CPU), choose_parameters(model, (), ())
    layouts = {name: chosen[t] for name, t in weights.originals.items() if t in chosen}
    forms = {n: Form(torch.float32, layouts.get(n), False) for n in trained_names(weights, layouts)}
    for name in forms:
        model.get_parameter(name).requires_grad_()

    watcher = Watcher(on_check=lambda curve: print(curve[-1], file=sys.stderr))
    with evaluating(nn.ModuleList([model, teacher.model])):
        student = Student(model, teacher, forms, Objective(dense, inputs.pooling), team)
        training = Training(student, corpus, Budget.of(options.budget), team, options.output)
        training.rate_factor = options.rate
        curve = training.run(watcher)
    torch.save(model.eval(), options.output / "model.pt")
    print(json.dumps({"curve": list(map(dataclasses.asdict, curve))}))


if __name__ == "__main__":
    main()
