"""The first-use check of a GPU's kernels and of gradients, against the reference as it runs."""

import copy
import math

import torch
from torch import Tensor

from ..backends.backward import TrainingBackend
from ..backends.base import Backend
from ..backends.reference import ReferenceBackend
from ..characters import TokenLists
from ..checkpoints import seeded
from ..engine import Engine
from ..tensors import as_tensors, tensor
from ..weights import LstmWeights, Weights, map_tensors, tensors_of
from .stored_check import DIVIDED, TEXT
from .tolerance import Error, compare, compare_gradients

_UNPROJECTED = seeded.Shape(150, 150, 0, 5, ((1, 7),), layers=1)  # as `nn.LSTM` mostly is
# A GPU pipelines its inner loops in up to four stages. With these sizes, each makes five turns or
# more, and the projection is cut into shares.
_DEEP = seeded.Shape(330, 260, 1, 5, ((1, 7), (5, 250)), layers=1)


def error_of(backend: Backend, needs_grad: bool = False) -> Error:
    """That of the first model which fails, or else of the last."""
    kind = torch.device(backend.device).type
    with torch.inference_mode(False), torch.autocast(kind, enabled=False):
        for shape in [DIVIDED, _UNPROJECTED] if backend.kind == "cpu" else [seeded.ODD, _DEEP]:
            if not (error := (_gradient_error if needs_grad else _error)(backend, shape)).ok:
                break
    return error


def _error(backend: Backend, shape: seeded.Shape) -> Error:
    ours, exact = _weights(backend, shape)
    engines = backend.engine(ours, cache_mb=1), ReferenceBackend().engine(exact)
    found = [_layers(engine, _batches(backend, shape)) for engine in engines]
    return compare(found[0], found[1], backend.precision)


@torch.enable_grad()
def _gradient_error(backend: Backend, shape: seeded.Shape) -> Error:
    assert isinstance(backend, TrainingBackend)
    backend = copy.copy(backend)
    backend.exact_products = True  # torch's own follow its global settings, and are not on trial
    ours, exact = map_tensors(Tensor.requires_grad_, _weights(backend, shape))
    engines = backend.engine(ours, needs_grad=True), ReferenceBackend().engine(exact)
    # The caller may be inside a checkpoint, which counts the tensors that autograd saves.
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach):
        found = [
            torch.autograd.grad(
                _layers(engine, _batches(backend, shape)).square().sum(),
                [x for x in tensors_of(weights) if x.numel()],
            )
            for weights, engine in zip((ours, exact), engines, strict=True)
        ]
    return compare_gradients(found[0], found[1], backend.precision)


def _weights(backend: Backend, shape: seeded.Shape) -> tuple[Weights, Weights]:
    weights = as_tensors(seeded.checkpoint(shape).weights())
    if shape is _DEEP:  # the other model has words of the usual length
        weights = weights._replace(encoder=weights.encoder._replace(max_characters=10))
    if shape is _UNPROJECTED:
        layers = (tuple(map(_as_in_torch, weights.stack.layers[0])),)
        weights = weights._replace(stack=weights.stack._replace(layers=layers))
    return as_tensors(weights, backend.device), as_tensors(weights, dtype=torch.float64)


def _as_in_torch(cell: LstmWeights) -> LstmWeights:
    return cell._replace(projection=cell.projection[:, :0], cell_clip=math.inf, proj_clip=math.inf)


def _batches(backend: Backend, shape: seeded.Shape) -> list[TokenLists]:
    """On a GPU, 17 rows and 18 steps use every tile, and replay each graph more than once.

    On a CPU, 30 rows are enough to be cut into slices.
    """
    tokens = TEXT.split()
    if shape is _DEEP:  # many rows, then few. The marks add two steps
        return [[[x] for x in (tokens * 2)[:17]], [[]]]
    long = [tokens[start:] for start in range(0, len(tokens), 4)]
    return [long + [[x] for x in tokens[:13]] * (2 if backend.kind == "cpu" else 1)]


def _layers(engine: Engine, batches: list[TokenLists]) -> Tensor:
    return torch.cat([tensor(engine.run(batch, marks=True)) for batch in batches], dim=1)
