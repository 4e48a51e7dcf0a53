"""A tiny batch through the real kernels, before they are first trusted on a machine."""

from torch import Tensor

from .. import seeded
from ..backends.base import Backend
from ..characters import speller
from ..tolerance import Error, compare
from ..weights import map_tensors
from .encoder import Encoder, KernelEncoder, ReferenceEncoder
from .kernel_stack import KernelStack
from .sentences import from_tokens
from .stack import ReferenceStack, Stack

_TEXT = "A tiny batch goes through every kernel , with rows that finish at different steps ."
_passed: set[str] = set()


def self_check(backend: Backend) -> None:
    if backend.name in _passed:
        return
    error = _error(backend)
    if not error.ok:
        raise RuntimeError(
            f"The {backend.name} kernels disagree with the reference on this machine ({error}). "
            'Please report this. Meanwhile backend="reference" gives the right vectors.'
        )
    _passed.add(backend.name)


def _error(backend: Backend) -> Error:
    weights = seeded.checkpoint(seeded.ODD).weights()
    exact = map_tensors(Tensor.double, weights)
    ours = map_tensors(lambda tensor: tensor.to(backend.device), weights)
    tokens = _TEXT.split()
    # On a GPU, these 17 rows and 18 steps use every tile, and replay each graph more than once.
    batch = [tokens[start:] for start in range(0, len(tokens), 4)] + [[x] for x in tokens[:13]]
    words, sentences = from_tokens(batch, speller(weights.encoder))

    def run(encoder: Encoder, stack: Stack) -> Tensor:
        return stack.run(encoder(words), sentences.marked(), stack.zero)[0]

    return compare(
        run(KernelEncoder(backend, ours.encoder), KernelStack(backend, ours.stack)),
        run(ReferenceEncoder(exact.encoder), ReferenceStack(exact.stack)),
        backend.precision,
    )
