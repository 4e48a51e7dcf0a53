"""Everything between the modules and the operations that is the same on every device."""

import torch

from ..backends import Settings
from ..backends.base import Backend
from ..weights import EncoderWeights, StackWeights
from .encoder import Encoder, KernelEncoder, ReferenceEncoder
from .kernel_stack import KernelStack
from .self_check import self_check
from .stack import ReferenceStack, Stack
from .trainable import TrainableEncoder, TrainableStack

# A word's vector saves as much work as its input products, in a sixtieth of the space.
_VECTORS_SHARE = 1 / 8


def make_encoder(
    backend: Backend | None, weights: EncoderWeights, settings: Settings, needs_grad: bool = False
) -> Encoder:
    if backend is None:
        return ReferenceEncoder(weights)
    with torch.inference_mode(False), torch.no_grad():
        self_check(backend, needs_grad)
        if needs_grad:
            return TrainableEncoder(backend, weights)
        return KernelEncoder(backend, weights, settings.cache_mb * 1e6 * _VECTORS_SHARE)


def make_stack(
    backend: Backend | None, weights: StackWeights, settings: Settings, needs_grad: bool = False
) -> Stack:
    if backend is None:
        return ReferenceStack(weights)
    with torch.inference_mode(False), torch.no_grad():
        self_check(backend, needs_grad)
        if needs_grad:
            return TrainableStack(backend, weights)
        return KernelStack(backend, weights, settings.cache_mb * 1e6 * (1 - _VECTORS_SHARE))
