"""Times each GPU kernel's candidates on one model, and keeps the fastest that is right."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch

from ..backends.triton import TritonBackend, tuned
from ..backends.triton.cuda import Gpu
from ..checks import self_check
from ..errors import is_out_of_memory
from ..tensors import as_tensors
from ..weights import Weights
from .kernel_work import work_for

_NOISE = 0.02  # a smaller gain does not displace the tile in use
_ROUNDS, _CALLS = 7, 4


class Trial(NamedTuple):
    kernel: str
    tile: Any
    milliseconds: float  # infinite if it did not run
    outcome: str  # "kept", why it cannot be, or "" for one that is merely slower


def tune(gpu: Gpu, weights: Weights, precision: str) -> Iterator[Trial]:
    """One kernel at a time, with the others at their best so far. Saves when all are done."""
    make, every = partial(TritonBackend, gpu, precision), tuned.candidates(gpu, precision)
    weights = as_tensors(weights, gpu.device)
    best = {name: own[0] for name, own in every.items()}
    if fault := _fault(make(best)):  # for fp32, the last candidates multiply in the other way
        best = {name: [x for x in own if not x.cublas][-1] for name, own in every.items()}
        if _fault(make(best)):
            raise RuntimeError(
                f"The {precision} kernels cannot be tuned, because the untuned set {fault}. "
                'Please report this. Meanwhile backend="reference" gives the right vectors.'
            )
    for name, own in every.items():
        if name.startswith("highway") and not weights.encoder.highways:
            continue
        trials = {tile: _trial(make(best | {name: tile}), weights, name, tile) for tile in own}
        to_beat = trials[best[name]].milliseconds * (1 - _NOISE)
        for trial in sorted(trials.values(), key=lambda trial: trial.milliseconds):
            if trial.milliseconds >= to_beat:
                break
            if not (fault := _fault(make(best | {name: trial.tile}))):
                best[name] = trial.tile
                break
            trials[trial.tile] = trial._replace(outcome=fault)
        if fault := trials[best[name]].outcome:
            raise RuntimeError(f"On this model, the {name} kernel {fault}.")
        trials[best[name]] = trials[best[name]]._replace(outcome="kept")
        yield from trials.values()
    tuned.save(gpu, precision, best)


def _trial(backend: TritonBackend, weights: Weights, name: str, tile: Any) -> Trial:
    if tile.cublas and not backend.gpu.cublas_gives(backend.precision):
        return Trial(name, tile, math.inf, "does not give this precision with torch's settings")
    try:
        with torch.no_grad():
            return Trial(name, tile, _milliseconds(backend, work_for(name, backend, weights)), "")
    except Exception as error:
        return Trial(name, tile, math.inf, _raised(error))


def _fault(backend: TritonBackend) -> str:
    """Why these tiles fail the first-use check, or nothing."""
    try:
        errors = (self_check.error_of(backend, needs_grad) for needs_grad in (False, True))
        return next((f"fails the check ({error})" for error in errors if not error.ok), "")
    except Exception as error:
        return _raised(error)


def _raised(error: Exception) -> str:
    """Triton has many kinds of error for a kernel that it cannot compile or load."""
    if is_out_of_memory(error):  # which is no fault of the candidate's
        raise error
    return f"raises {type(error).__name__}: {str(error).strip().rpartition(chr(10))[2]}"


def _milliseconds(backend: TritonBackend, work: Callable[[], object]) -> float:
    work()  # compiles, and captures the graphs
    rounds = []
    for _ in range(_ROUNDS):
        backend.gpu.wait()
        start = time.perf_counter()
        for _ in range(_CALLS):
            work()
        backend.gpu.wait()
        rounds.append((time.perf_counter() - start) / _CALLS * 1000)
    return statistics.median(rounds)
