"""One model on one device: everything above the operations that is the same on every device."""

from typing import Any

from ..arrays import device_of
from ..backends import choose, placed
from ..settings import Settings
from ..weights import Weights
from . import self_check
from .assembly import assemble
from .core import Engine

__all__ = ["Engine", "open_engine", "open_trainable"]


def open_engine(
    weights: Weights, device: Any, settings: Settings, stateful: bool = False
) -> Engine:
    """An engine for weights that will not change, on the kernels that the settings choose."""
    backend = choose(settings, device, beside_torch=False)
    self_check.verify(backend)
    return assemble(backend, placed(weights, device), stateful, settings.cache_mb)


def open_trainable(parameters: Weights, stateful: bool = False) -> Engine:
    """An engine that reads the parameters anew at each call, and gives them gradients."""
    device = device_of(parameters.encoder.projection.bias)
    named = Settings(backend="cpu" if device.type == "cpu" else "triton")  # never the reference
    backend = choose(named, device, needs_grad=True)
    self_check.verify(backend, needs_grad=True)
    return assemble(backend, parameters, stateful, needs_grad=True)
