"""Gives each kernel's launch a name, for torch's profiler and for `flash-elmo bench`."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_seconds: ContextVar[dict[str, float] | None] = ContextVar("kernel_seconds", default=None)


def named(name: str, launch: Callable[P, T]) -> Callable[P, T]:
    """`launch` itself, unless torch's profiler or `kernel_times` is watching."""
    profiler = sys.modules.get("torch.autograd.profiler")
    is_profiled, seconds = getattr(profiler, "_is_profiler_enabled", False), _seconds.get()
    if not is_profiled and seconds is None:
        return launch

    def watched(*args: P.args, **kwargs: P.kwargs) -> T:
        start = time.perf_counter()
        label = f"flash_elmo::{name}"
        with profiler.record_function(label) if profiler and is_profiled else nullcontext():
            result = launch(*args, **kwargs)
        if seconds is not None:
            seconds[name] += time.perf_counter() - start
        return result

    return watched


@contextmanager
def kernel_times() -> Iterator[dict[str, float]]:
    """A dict that fills with the seconds which this thread spends in each of the CPU's kernels."""
    seconds: dict[str, float] = defaultdict(float)
    token = _seconds.set(seconds)
    try:
        yield seconds
    finally:
        _seconds.reset(token)
