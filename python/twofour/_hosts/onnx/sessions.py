"""Running and timing ONNX files."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as native

from twofour._base.arrays import Array
from twofour._base.text import cause
from twofour._base.timing import Timing
from twofour._hosts.plugins import plugin

# They share no base class.
RUNTIME_ERRORS = tuple(
    one for one in vars(native).values() if isinstance(one, type) and issubclass(one, Exception)
)
_FATAL_ONLY = 4  # errors come as exceptions too
_SAME = 1e-3  # an error that only the order of float32 sums can make stays far below this
_REST_SECONDS, _TURN_SECONDS = 0.06, 0.1


def open_session(path: Path, threads: int = 0, without: Sequence[str] = ()) -> Any:
    """0 threads leaves their number to the runtime. `without` names optimizers to turn off."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    options.register_custom_ops_library(plugin("onnxruntime"))
    try:
        return onnxruntime.InferenceSession(
            path, options, ["CPUExecutionProvider"], disabled_optimizers=list(without)
        )
    except RUNTIME_ERRORS as error:
        raise ValueError(f"ONNX Runtime cannot open {path.name}: {cause(error)}") from None


def open_peers(path: Path, threads: int) -> dict[str, Any]:
    """A dense file with and without the fused norms, which the runtime makes as it loads one. They
    can take a third of a query's time, and their cost is no gain of 2:4."""
    norms = {"fused norms": (), "plain norms": ("SkipLayerNormFusion",)}
    return {name: open_session(path, threads, without) for name, without in norms.items()}


def largest_error(session: Any, inputs: Mapping[str, Array], expected: Sequence[Any]) -> float:
    """Over the outputs that are floats: the norm of the difference over that of `expected`."""
    errors = [0.0]
    for given, wanted in zip(session.run(None, inputs), expected, strict=True):
        if isinstance(wanted, np.ndarray) and wanted.dtype.kind == "f":
            if given.shape != wanted.shape or (np.isfinite(given) != np.isfinite(wanted)).any():
                return math.inf
            given, wanted = (one[np.isfinite(wanted)].astype(float) for one in (given, wanted))
            errors.append(float(np.linalg.norm(given - wanted) / (np.linalg.norm(wanted) + 1e-30)))
    return max(errors)


def check_outputs(session: Any, inputs: Mapping[str, Array], expected: Sequence[Any]) -> float:
    try:
        error = largest_error(session, inputs, expected)
    except RUNTIME_ERRORS as failure:
        raise ValueError(f"the new model does not run: {cause(failure)}") from None
    if error > _SAME:
        raise ArithmeticError(
            f"the new model's outputs are {error:.1%} from the original's, so nothing was written"
        )
    return error


def take_turns(candidates: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, Timing]:
    """Each session's threads spin for a while after its work, on the cores that the next one needs.
    So a turn is a rest, one run to wake them, and then runs for a tenth of a second."""
    samples: dict[str, list[float]] = {name: [] for name in candidates}
    for _ in range(rounds):
        for name, run in candidates.items():
            time.sleep(_REST_SECONDS)
            run()
            times = [time.perf_counter()]
            while times[-1] < times[0] + _TURN_SECONDS:
                run()
                times.append(time.perf_counter())
            gaps = (end - start for start, end in itertools.pairwise(times))
            samples[name].append(1e3 * statistics.median(gaps))
    quartiles = {name: statistics.quantiles(times, n=4) for name, times in samples.items()}
    return {name: Timing(mid, (high - low) / mid) for name, (low, mid, high) in quartiles.items()}
