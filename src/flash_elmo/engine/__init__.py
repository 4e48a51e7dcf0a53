"""One model on one device: everything above the operations that is the same on every device."""

import torch

from ..backends import Settings, choose
from ..weights import Weights, map_tensors
from . import self_check
from .core import Engine, assemble

__all__ = ["Engine", "open_engine", "open_trainable"]


def open_engine(
    weights: Weights, device: torch.device, settings: Settings, stateful: bool = False
) -> Engine:
    """An engine for weights that will not change, on the kernels that the settings choose."""
    backend = choose(settings, device, weights.encoder.projection.bias.dtype, needs_grad=False)
    if backend and not stateful:
        backend = backend.without_torch()
    self_check.verify(backend)
    moved = map_tensors(lambda tensor: tensor.to(device), weights)
    return assemble(backend, moved, stateful, settings.cache_mb)


def open_trainable(parameters: Weights, stateful: bool = False) -> Engine:
    """An engine that reads the parameters anew at each call, and gives them gradients."""
    device = parameters.encoder.projection.bias.device
    named = Settings(backend="cpu" if device.type == "cpu" else "triton")  # never the reference
    backend = choose(named, device, torch.float32, needs_grad=True)
    self_check.verify(backend, needs_grad=True)
    return assemble(backend, parameters, stateful, needs_grad=True)
