"""`compare`: what `accelerate` would cost a model in error, and gain it in time."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import TypeVar

import numpy as np
import torch

from ..modules import weight_cache
from .lstm import LSTM
from .switching import temporarily_switched

T = TypeVar("T")
_TURNS = 3


@dataclass(frozen=True)
class Comparison:
    largest_error: float  # among the results that are floats
    relative_error: float
    changed: int  # how many of the other results, such as labels, differ
    labels: int  # how many of those other results there are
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
    with temporarily_switched(model, precision) as layers:
        (theirs, seconds_before), (ours, seconds_after) = _by_turns(layers, lambda: run(model))
        if not any(map(weight_cache.holds, layers)):
            raise ValueError(
                "run never reached the kernels. It must call the model that it is given, in "
                "float32 with no gradients, and keep no earlier result."
            )
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        raise ValueError("run gave results of different shapes. Return one result for each token.")
    pairs = list(zip(ours, theirs, strict=True))
    floats = [np.stack(pair).reshape(2, -1) for pair in pairs if pair[1].dtype.kind == "f"]
    found, exact = np.concatenate([np.zeros((2, 1)), *floats], axis=1)
    error = np.subtract(found, exact, out=np.zeros_like(exact), where=found != exact)
    size = np.linalg.norm(exact[np.isfinite(exact)]) or 1  # A masked score may be infinite.
    differ = [np.asarray(a != b) for a, b in pairs if b.dtype.kind != "f"]
    errors = float(abs(error).max()), float(np.linalg.norm(error) / size)
    counts = sum(int(x.sum()) for x in differ), sum(x.size for x in differ)
    return Comparison(*errors, *counts, seconds_before, seconds_after)


def _by_turns(
    layers: list[LSTM], work: Callable[[], object]
) -> list[tuple[list[np.ndarray], float]]:
    """Torch's results and best time, and then ours. Each call has the same random numbers.

    The first turn packs the weights, and does not count.
    """
    times: dict[type, list[float]] = {torch.nn.LSTM: [], LSTM: []}
    results = {}
    for kind in [*times] * (1 + _TURNS):
        for layer in layers:
            layer.__class__ = kind
        with torch.no_grad(), torch.random.fork_rng([]):
            start = time.perf_counter()
            result = work()
            times[kind].append(time.perf_counter() - start)
        results[kind] = list(_arrays(result))
        if not results[kind]:
            raise ValueError("run returned nothing to compare. Return the scores or the labels.")
    return [(results[kind], min(times[kind][1:])) for kind in times]


def _arrays(result: object) -> Iterator[np.ndarray]:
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
