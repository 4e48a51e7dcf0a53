"""One model on one device: everything above the operations that is the same on every device."""

from typing import Any

from ..arrays import device_of
from ..backends import choose, placed, rule_out
from ..backends.base import Backend, CannotCompile
from ..settings import Settings
from ..weights import Weights
from . import self_check
from .assembly import assemble
from .core import Engine

__all__ = ["Engine", "checked_backend", "open_engine", "open_trainable"]


def checked_backend(
    settings: Settings,
    device: Any,
    dtype: Any = None,
    needs_grad: bool = False,
    beside_torch: bool = True,
) -> Backend | None:
    """What `choose` gives, after its first-use check. On a GPU, that compiles every kernel."""
    backend = choose(settings, device, dtype, needs_grad, beside_torch)
    try:
        self_check.verify(backend, needs_grad)
    except CannotCompile as error:
        assert backend is not None
        rule_out(backend, needs_grad, error)
        return choose(settings, device, dtype, needs_grad, beside_torch)  # which warns or raises
    return backend


def open_engine(
    weights: Weights, device: Any, settings: Settings, stateful: bool = False
) -> Engine:
    """An engine for weights that will not change, on the kernels that the settings choose."""
    backend = checked_backend(settings, device, beside_torch=False)
    return assemble(backend, placed(weights, device), stateful, settings.cache_mb)


def open_trainable(parameters: Weights, stateful: bool = False) -> Engine:
    """An engine that reads the parameters anew at each call, and gives them gradients."""
    device = device_of(parameters.encoder.projection.bias)
    backend = checked_backend(Settings(), device, needs_grad=True)
    return assemble(backend, parameters, stateful, needs_grad=True)
