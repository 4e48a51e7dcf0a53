"""Tensors as the Triton kernels take them: contiguous, aligned, and padded with zeros."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...kernels.tiles import PADDING  # type: ignore[import-not-found]


def padded(x: Tensor) -> Tensor:
    """Pad the last dimension to whole tiles. At the published sizes, this returns `x` itself."""
    spare = -x.shape[-1] % PADDING
    if not spare and x.is_contiguous() and x.data_ptr() % 16 == 0:
        return x
    wider = x.new_zeros(*x.shape[:-1], x.shape[-1] + spare)
    wider[..., : x.shape[-1]] = x
    return wider


@contextmanager
def padded_in_place(x: Tensor) -> Iterator[Tensor]:
    """A padded form of `x`, whose changes are copied back."""
    wider = padded(x)
    yield wider
    if wider is not x:
        x.copy_(wider[..., : x.shape[-1]])


def trimmed(x: Tensor, width: int) -> Tensor:
    if x.shape[-1] == width:
        return x
    return x[..., :width].clone(memory_format=torch.contiguous_format)


def side_by_side(matrices: Sequence[Tensor]) -> Tensor:
    """Pad each matrix in both dimensions, and join their columns."""
    joined = torch.cat([padded(matrix) for matrix in matrices], dim=1)
    return pad(joined, (0, 0, 0, -len(joined) % PADDING))
