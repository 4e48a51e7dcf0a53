"""The backend for the C++ kernels in csrc/."""

import os
from typing import Any

import numpy as np

from ... import _native
from ...settings import CPU_PRECISIONS
from .forward import CpuForward

PRECISIONS = CPU_PRECISIONS
TARGET_VARIABLE = "FLASH_ELMO_TARGET"
LAYOUT_VERSION, ALIGNMENT = _native.LAYOUT_VERSION, _native.ALIGNMENT
_LAYERS = _native.Conv, _native.Highway, _native.Linear, _native.LstmLayer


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


def describe(layer: _native.PackedLayer) -> dict[str, Any]:
    """What `adopt` needs besides the layer's buffer. JSON can hold it."""
    return {"kind": type(layer).__name__, "sizes": layer.describe()}


def adopt(buffer: np.ndarray, description: dict[str, Any]) -> _native.PackedLayer:
    kinds = {kind.__name__: kind for kind in _LAYERS}
    return kinds[description["kind"]].adopt(buffer, **description["sizes"])
