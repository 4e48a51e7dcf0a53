"""A tiny batch through the real kernels, before they are first trusted on a machine."""

import torch
from torch import Tensor

from ..backends.base import Backend
from ..checkpoints import seeded
from ..weights import Weights, map_tensors, tensors_of
from .core import Engine, assemble
from .tolerance import Error, compare, compare_gradients

_TEXT = "A tiny batch goes through every kernel , with rows that finish at different steps ."
_passed: set[tuple[str, bool]] = set()


def verify(backend: Backend | None, needs_grad: bool = False) -> None:
    if backend is None or (backend.name, needs_grad) in _passed:
        return
    with torch.inference_mode(False), torch.autocast(backend.device.type, enabled=False):
        error = _gradient_error(backend) if needs_grad else _error(backend)
    if not error.ok:
        raise RuntimeError(
            f"The {backend.name} kernels disagree with the reference on this machine ({error}). "
            'Please report this. Meanwhile backend="reference" gives the right vectors.'
        )
    _passed.add((backend.name, needs_grad))


def _error(backend: Backend) -> Error:
    ours, exact = _weights(backend)
    found = _layers(assemble(backend, ours)), _layers(assemble(None, exact))
    return compare(*found, backend.precision)


@torch.enable_grad()
def _gradient_error(backend: Backend) -> Error:
    ours, exact = map_tensors(Tensor.requires_grad_, _weights(backend))
    engines = assemble(backend, ours, needs_grad=True), assemble(None, exact)
    # The caller may be inside a checkpoint, which counts the tensors that autograd saves.
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach):
        found = [
            torch.autograd.grad(_layers(engine).square().sum(), tensors_of(weights))
            for weights, engine in zip((ours, exact), engines, strict=True)
        ]
    return compare_gradients(found[0], found[1], backend.precision)


def _weights(backend: Backend) -> tuple[Weights, Weights]:
    weights = seeded.checkpoint(seeded.ODD).weights()
    return map_tensors(lambda x: x.to(backend.device), weights), map_tensors(Tensor.double, weights)


def _layers(engine: Engine) -> Tensor:
    tokens = _TEXT.split()
    # On a GPU, these 17 rows and 18 steps use every tile, and replay each graph more than once.
    batch = [tokens[start:] for start in range(0, len(tokens), 4)] + [[x] for x in tokens[:13]]
    return engine.marked_layers(*engine.read(batch))
