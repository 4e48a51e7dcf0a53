"""A tiny batch through the real kernels, before they are first trusted on a machine."""

import copy

import torch
from torch import Tensor

from ..backends.backward import TrainingBackend
from ..backends.base import Backend
from ..characters import TokenLists
from ..checkpoints import seeded
from ..weights import Weights, map_tensors, tensors_of
from .core import Engine, assemble
from .tolerance import Error, compare, compare_gradients

_TEXT = "A tiny batch goes through every kernel , with rows that finish at different steps ."
# The C++ kernels cut these cells into three groups, the last one short, and every product's
# columns into several blocks. A GPU's tiles are narrower, and already cut the smaller shape.
_DIVIDED = seeded.Shape(300, 70, 2, 5, ((1, 7), (4, 70)))
# A GPU pipelines its inner loops in up to four stages. With these sizes, each makes five turns or
# more, and the projection is cut into shares.
_DEEP = seeded.Shape(330, 260, 1, 5, ((1, 7), (5, 250)), layers=1)
_passed: set[tuple[str, int, bool]] = set()


def verify(backend: Backend | None, needs_grad: bool = False) -> None:
    """Raise unless the kernels are right. Each number of threads divides the work differently."""
    if backend is None or (key := (backend.name, backend.threads(), needs_grad)) in _passed:
        return
    if not (error := error_of(backend, needs_grad)).ok:
        raise RuntimeError(
            f"The {backend.name} kernels disagree with the reference on this machine ({error}). "
            'Please report this. Meanwhile backend="reference" gives the right vectors.'
        )
    _passed.add(key)


def error_of(backend: Backend, needs_grad: bool = False) -> Error:
    """That of the first model which fails, or else of the last."""
    with torch.inference_mode(False), torch.autocast(backend.device.type, enabled=False):
        for shape in [_DIVIDED] if backend.threads() else [seeded.ODD, _DEEP]:
            if not (error := (_gradient_error if needs_grad else _error)(backend, shape)).ok:
                break
    return error


def _error(backend: Backend, shape: seeded.Shape) -> Error:
    ours, exact = _weights(backend, shape)
    engines = assemble(backend, ours, cache_mb=1), assemble(None, exact)
    found = [_layers(engine, _batches(backend, shape)) for engine in engines]
    return compare(found[0], found[1], backend.precision)


@torch.enable_grad()
def _gradient_error(backend: Backend, shape: seeded.Shape) -> Error:
    assert isinstance(backend, TrainingBackend)
    backend = copy.copy(backend)
    backend.exact_products = True  # torch's own follow its global settings, and are not on trial
    ours, exact = map_tensors(Tensor.requires_grad_, _weights(backend, shape))
    engines = assemble(backend, ours, needs_grad=True), assemble(None, exact)
    # The caller may be inside a checkpoint, which counts the tensors that autograd saves.
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach):
        found = [
            torch.autograd.grad(
                _layers(engine, _batches(backend, shape)).square().sum(), tensors_of(weights)
            )
            for weights, engine in zip((ours, exact), engines, strict=True)
        ]
    return compare_gradients(found[0], found[1], backend.precision)


def _weights(backend: Backend, shape: seeded.Shape) -> tuple[Weights, Weights]:
    weights = seeded.checkpoint(shape).weights()
    if shape is _DEEP:  # the other model has words of the usual length
        weights = weights._replace(encoder=weights.encoder._replace(max_characters=10))
    return map_tensors(lambda x: x.to(backend.device), weights), map_tensors(Tensor.double, weights)


def _batches(backend: Backend, shape: seeded.Shape) -> list[TokenLists]:
    """On a GPU, 17 rows and 18 steps use every tile, and replay each graph more than once.

    On a CPU, 30 rows are enough to be cut into slices.
    """
    tokens = _TEXT.split()
    if shape is _DEEP:  # many rows, then few. The marks add two steps
        return [[[x] for x in (tokens * 2)[:17]], [[]]]
    long = [tokens[start:] for start in range(0, len(tokens), 4)]
    return [long + [[x] for x in tokens[:13]] * (2 if backend.threads() else 1)]


def _layers(engine: Engine, batches: list[TokenLists]) -> Tensor:
    return torch.cat([engine.marked_layers(*engine.read(batch)) for batch in batches], dim=1)
