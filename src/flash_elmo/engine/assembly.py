"""Puts an engine together on a given backend. Only what needs torch imports it."""

from typing import Any

from ..backends.base import Backend
from ..characters import speller
from ..weights import EncoderWeights, StackWeights, Weights
from .callers import Callers
from .core import Engine
from .encoder import Encoder, KernelEncoder
from .kernel_stack import KernelStack
from .stack import Stack
from .states import States

# A word's vector saves as much work as its input products, in a sixtieth of the space.
_FRACTION_FOR_VECTORS = 1 / 8


def assemble(
    backend: Backend | None,
    weights: Weights,
    stateful: bool = False,
    cache_mb: float = 0,
    needs_grad: bool = False,
) -> Engine:
    """An engine on exactly these kernels, or on the reference for None."""
    encoder = make_encoder(backend, weights.encoder, cache_mb, needs_grad)
    stack = make_stack(backend, weights.stack, cache_mb, needs_grad)
    engine = Engine(speller(weights.encoder), encoder, stack, States(stateful))
    # On a GPU, each thread may have its own stream.
    if isinstance(stack, KernelStack) and stack.backend.shares_steps:
        engine.callers = Callers(encoder, stack)
    return engine


def can_unpack(engine: Engine) -> bool:
    """Whether its layers hold the weights exactly, so that no other copy need be kept."""
    return bool(engine.stack.backend and engine.stack.backend.is_exact)


def unpacked(engine: Engine) -> Weights:
    assert isinstance(engine.encoder, KernelEncoder) and isinstance(engine.stack, KernelStack)
    return Weights(engine.encoder.unpack(), engine.stack.unpack())


def make_encoder(
    backend: Any, weights: EncoderWeights, cache_mb: float, needs_grad: bool
) -> Encoder:
    if backend is None:
        from .plain import ReferenceEncoder

        return ReferenceEncoder(weights)
    if needs_grad:
        from .trainable import TrainableEncoder

        return TrainableEncoder(backend, weights)
    return KernelEncoder(backend, weights, cache_mb * 1e6 * _FRACTION_FOR_VECTORS)


def make_stack(backend: Any, weights: StackWeights, cache_mb: float, needs_grad: bool) -> Stack:
    if backend is None:
        from .plain import ReferenceStack

        return ReferenceStack(weights)
    if needs_grad:
        from .trainable import TrainableStack

        return TrainableStack(backend, weights)
    return KernelStack(backend, weights, cache_mb * 1e6 * (1 - _FRACTION_FOR_VECTORS))
