"""The backend for the C++ kernels in csrc/."""

import os

from ... import _native
from .forward import CpuForward

PRECISIONS = ("fp32", "bf16", "int16", "int8")
TARGET_VARIABLE = "FLASH_ELMO_TARGET"


def targets() -> list[str]:
    """The instruction sets that may be used here, fastest first."""
    supported, forced = _native.targets(), os.environ.get(TARGET_VARIABLE)
    if forced and forced not in supported:
        raise ValueError(
            f"{TARGET_VARIABLE} is {forced!r}, but this CPU runs only {', '.join(supported)}."
        )
    return [forced] if forced else supported


def backend(target: str, precision: str, beside_torch: bool) -> CpuForward:
    if not beside_torch:
        return CpuForward(target, precision)
    from .backward import CpuBackend

    return CpuBackend(target, precision)
