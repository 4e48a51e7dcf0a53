"""The kernels that `LSTM` runs on, once they have passed the engine's first-use check."""

import functools

from ..backends import cpu
from ..backends.cpu.backward import CpuBackend
from ..checks import self_check


def checked_kernels(precision: str, needs_grad: bool = False) -> CpuBackend:
    backend = _fastest_kernels(precision)
    self_check.verify(backend, needs_grad)
    return backend


@functools.cache
def _fastest_kernels(precision: str) -> CpuBackend:
    return CpuBackend(cpu.targets()[0], precision)
