"""Prepares weights for int8, so that outliers do no harm. csrc/formats.h does the inputs' side."""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

ROTATED = 64  # inputs, which one Hadamard matrix mixes


def input_factors(pieces: Iterable[Tensor]) -> Tensor:
    """The size of each input's weights, with a fixed random sign. A piece is some of the columns.

    An input that is huge because its weights are tiny then comes to the usual size.
    """
    total: np.ndarray | float = 0
    for piece in pieces:
        squares = np.square(piece.contiguous().numpy())  # torch's sums vary with its threads
        total = total + (squares / squares.sum(0).clip(min=1e-30)).sum(1)
    sizes = np.sqrt(total, dtype=np.float32)
    coins = np.frombuffer(hashlib.shake_128(b"flash-elmo").digest(len(sizes)), np.uint8)
    return torch.from_numpy(np.where(coins & 1, sizes, -sizes))


def quantised(weight: Tensor, factors: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers for the rotated weights, and each column's scale."""
    x = (weight / factors.where(factors != 0, 1)[:, None]).contiguous()
    for stage in range(ROTATED.bit_length() - 1):
        a, b = x.view(-1, 2, x.shape[1] << stage).unbind(1)
        a += b
        b.mul_(-2).add_(a)
    # AVX2 adds the products of two neighbouring weights in 16 bits, so their sum is bounded too.
    peaks = torch.maximum(x.abs().amax(dim=0), (x[0::2] + x[1::2]).abs().amax(dim=0))
    scales = peaks.clamp(min=1e-20) / 127
    return x.div_(scales).round_(), scales / ROTATED
