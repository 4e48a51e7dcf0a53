"""The backend for the C++ kernels in csrc/."""

import os
from typing import Any

import numpy as np

from ... import _native
from .forward import TARGET_VARIABLE, CpuForward
from .layers import CharConv, Highway, Linear, Lstm

LAYOUT_VERSION, ALIGNMENT = _native.LAYOUT_VERSION, _native.ALIGNMENT
# By the name of its native class, which is the kind that a packed file gives it.
_LAYERS = {"Conv": CharConv, "Highway": Highway, "Linear": Linear, "LstmLayer": Lstm}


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


def adopt(
    backend: CpuForward, buffer: np.ndarray, description: dict[str, Any]
) -> CharConv | Highway | Linear | Lstm:
    """The layer whose packed weights are in this buffer."""
    kind = description["kind"]
    return _LAYERS[kind](backend, getattr(_native, kind).adopt(buffer, **description["sizes"]))
