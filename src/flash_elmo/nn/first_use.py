"""The kernels that `LSTM` runs on, once they have passed the engine's first-use check."""

import functools

from .. import threads
from ..backends import cpu
from ..backends.cpu.backward import CpuBackend
from ..engine import self_check


def verified(precision: str, needs_grad: bool = False) -> CpuBackend:
    """The fastest here. Each number of threads divides the work differently."""
    return _verified(precision, needs_grad, threads.count())


@functools.cache
def _verified(precision: str, needs_grad: bool, _: int) -> CpuBackend:
    backend = CpuBackend(cpu.targets()[0], precision)
    self_check.verify(backend, needs_grad)
    return backend
