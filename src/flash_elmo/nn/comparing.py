"""`compare`: what `accelerate` would cost a model in error, and gain it in time."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any, TypeVar

import numpy as np
import torch

from .lstm import LSTM
from .switching import accelerate, recurrent_layers, set_precision

T = TypeVar("T")
_TURNS = 3


@dataclass(frozen=True)
class Comparison:
    largest_error: float  # among the results that are floats
    relative_error: float
    changed: int  # how many of the other results, such as labels, differ
    labels: int  # and how many there are
    seconds_before: float
    seconds_after: float

    def __str__(self) -> str:
        return (
            f"{self.seconds_before / self.seconds_after:.2f} times as fast "
            f"({self.seconds_before:.3g} s before, {self.seconds_after:.3g} s after). "
            f"The largest error is {self.largest_error:.1e}, and the relative error is "
            f"{self.relative_error:.1e}. {self.changed:,} of {self.labels:,} labels changed."
        )


def compare(model: T, run: Callable[[T], object], precision: str = "fp32") -> Comparison:
    """Call `run(model)` on torch's LSTMs and on ours, and leave the model's LSTMs as they were.

    `run` returns tensors, arrays, numbers or strings, in any nesting of lists, tuples and dicts.
    """
    layers = [x for x in recurrent_layers(model).values() if type(x) in (LSTM, torch.nn.LSTM)]
    before = [x.precision if isinstance(x, LSTM) else None for x in layers]
    try:
        for layer in layers:
            set_precision(layer, None)
        theirs, seconds_before = _timed(lambda: run(model))
        accelerate(model, precision)
        ours, seconds_after = _timed(lambda: run(model))
    finally:
        for layer, own in zip(layers, before, strict=True):
            set_precision(layer, own)
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        raise ValueError("run gave results of different shapes. Return one result for each token.")
    pairs = list(zip(ours, theirs, strict=True))
    floats = [np.stack(pair).reshape(2, -1) for pair in pairs if pair[1].dtype.kind == "f"]
    found, exact = np.concatenate([np.zeros((2, 1)), *floats], axis=1)
    error = np.subtract(found, exact, out=np.zeros_like(exact), where=found != exact)
    size = np.linalg.norm(exact[np.isfinite(exact)]) or 1  # a masked score may be infinite
    differ = [np.asarray(a != b) for a, b in pairs if b.dtype.kind != "f"]
    errors = float(abs(error).max()), float(np.linalg.norm(error) / size)
    counts = sum(int(x.sum()) for x in differ), sum(x.size for x in differ)
    return Comparison(*errors, *counts, seconds_before, seconds_after)


def _timed(work: Callable[[], object]) -> tuple[list[np.ndarray], float]:
    """The best time, after a call that packs the weights. Each call has the same random numbers."""
    times = []
    for _ in range(1 + _TURNS):
        with torch.no_grad(), torch.random.fork_rng([]):
            start = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - start)
    if not (arrays := list(_arrays(result))):
        raise ValueError("run returned nothing to compare. Return the model's scores or labels.")
    return arrays, min(times[1:])


def _arrays(result: Any) -> Iterator[np.ndarray]:
    if isinstance(result, torch.Tensor):
        yield (result.double() if result.is_floating_point() else result).numpy(force=True).copy()
    elif isinstance(result, np.ndarray | np.generic | Number | str):
        yield np.array(result)
    elif isinstance(result, Mapping | list | tuple):
        for item in result.values() if isinstance(result, Mapping) else result:
            yield from _arrays(item)
    elif result is not None:
        raise TypeError(
            f"run returned a {type(result).__name__}. Return tensors, arrays, numbers or strings."
        )
