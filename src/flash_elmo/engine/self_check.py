"""A tiny batch through the real kernels, before they are first trusted on a machine."""

import torch
from torch import Tensor

from .. import seeded
from ..backends.base import Backend
from ..characters import speller
from ..tolerance import Error, compare, compare_gradients
from ..weights import Weights, map_tensors, tensors_of
from .encoder import Encoder, KernelEncoder, ReferenceEncoder
from .kernel_stack import KernelStack
from .sentences import from_tokens
from .stack import ReferenceStack, Stack
from .trainable import TrainableEncoder, TrainableStack

_TEXT = "A tiny batch goes through every kernel , with rows that finish at different steps ."
_passed: set[tuple[str, bool]] = set()


def self_check(backend: Backend, needs_grad: bool = False) -> None:
    if (backend.name, needs_grad) in _passed:
        return
    with torch.autocast(backend.device.type, enabled=False):
        error = _gradient_error(backend) if needs_grad else _error(backend)
    if not error.ok:
        raise RuntimeError(
            f"The {backend.name} kernels disagree with the reference on this machine ({error}). "
            'Please report this. Meanwhile backend="reference" gives the right vectors.'
        )
    _passed.add((backend.name, needs_grad))


def _error(backend: Backend) -> Error:
    ours, exact = _weights(backend)
    return compare(
        _layers(ours, KernelEncoder(backend, ours.encoder), KernelStack(backend, ours.stack)),
        _layers(exact, ReferenceEncoder(exact.encoder), ReferenceStack(exact.stack)),
        backend.precision,
    )


@torch.enable_grad()
def _gradient_error(backend: Backend) -> Error:
    ours, exact = map_tensors(Tensor.requires_grad_, _weights(backend))
    kernels = TrainableEncoder(backend, ours.encoder), TrainableStack(backend, ours.stack)
    plain = ReferenceEncoder(exact.encoder), ReferenceStack(exact.stack)
    # The caller may be inside a checkpoint, which counts the tensors that autograd saves.
    with torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach):
        found = [
            torch.autograd.grad(_layers(weights, *engines).square().sum(), tensors_of(weights))
            for weights, engines in ((ours, kernels), (exact, plain))
        ]
    return compare_gradients(found[0], found[1], backend.precision)


def _weights(backend: Backend) -> tuple[Weights, Weights]:
    weights = seeded.checkpoint(seeded.ODD).weights()
    return map_tensors(lambda x: x.to(backend.device), weights), map_tensors(Tensor.double, weights)


def _layers(weights: Weights, encoder: Encoder, stack: Stack) -> Tensor:
    tokens = _TEXT.split()
    # On a GPU, these 17 rows and 18 steps use every tile, and replay each graph more than once.
    batch = [tokens[start:] for start in range(0, len(tokens), 4)] + [[x] for x in tokens[:13]]
    words, sentences = from_tokens(batch, speller(weights.encoder))
    return stack.run(encoder(words), sentences.marked(), stack.zero)[0]
