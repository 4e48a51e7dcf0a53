"""Converts between the shapes that torch's LSTM takes and gives, and tokens in step order.

`BatchShape` works on tensors when gradients are needed, and otherwise on NumPy arrays, because a
short call would spend most of its time on torch's small operations.
"""

import ctypes
import functools
import sys
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from ..arrays import Array, State

Input = torch.Tensor | PackedSequence

_FLOAT32 = np.dtype(np.float32)
_Memory = ctypes.c_char * sys.maxsize  # a type that can stand for a buffer of any length


class BatchShape(NamedTuple):
    """How one call's input is laid out."""

    batch_sizes: np.ndarray  # how many rows each step has
    rows: int
    leading_axes: tuple[int, ...]  # the input's shape in step order, without its last axis
    batch_first: bool
    state_shapes: list[tuple[int, ...]]  # of h and c

    def in_step_order(self, x: Array) -> Array:
        """The input as (tokens, features)."""
        x = x.swapaxes(0, 1) if self.batch_first else x
        return x.reshape(-1, x.shape[-1])

    def as_given(self, out: Array) -> Array:
        """The inverse of `in_step_order`, for the output."""
        out = out.reshape(*self.leading_axes, -1)
        return out.swapaxes(0, 1) if self.batch_first else out


def as_array(x: torch.Tensor) -> np.ndarray:
    """A float32 tensor's values, to be read at once and not kept.

    `x.numpy()` is slower, and the caller could never resize the tensor again.
    """
    if x.is_neg() or not x.is_contiguous():
        x = x.resolve_neg().contiguous()
    memory: Any = _Memory.from_address(x.data_ptr())
    memory.owner = x  # The array holds `memory`, and so keeps the tensor alive.
    return np.ndarray(x.shape, _FLOAT32, memory)


def batch_shape_of(layer: torch.nn.LSTM, given: Input, hx: State | None) -> BatchShape | None:
    """The shape of a call, or None if its arguments are wrong or empty."""
    depth = layer.num_layers * (2 if layer.bidirectional else 1)
    state = depth, layer.proj_size or layer.hidden_size, layer.hidden_size
    if isinstance(given, PackedSequence):
        shape = _packed(given, layer.input_size, *state)
    else:
        shape = _padded(given.shape, layer.batch_first, layer.input_size, *state)
    if shape is None or hx is None:
        return shape
    is_pair = isinstance(hx, (tuple, list)) and len(hx) == 2
    return shape if is_pair and [hx[0].shape, hx[1].shape] == shape.state_shapes else None


def _packed(
    given: PackedSequence, inputs: int, depth: int, width: int, cells: int
) -> BatchShape | None:
    sizes = np.array(given.batch_sizes.tolist(), np.int64)
    if given.data.shape != (sizes.sum(), inputs) or not given.data.numel():
        return None
    if sizes[-1] < 1 or (sizes[1:] > sizes[:-1]).any():
        return None
    rows = int(sizes[0])
    return BatchShape(
        sizes, rows, (len(given.data),), False, [(depth, rows, n) for n in (width, cells)]
    )


@functools.lru_cache(256)  # A stream of inputs has the same shape at every call.
def _padded(
    shape: tuple[int, ...], batch_first: bool, inputs: int, depth: int, width: int, cells: int
) -> BatchShape | None:
    if len(shape) not in (2, 3) or shape[-1] != inputs or 0 in shape:
        return None
    batch_first = batch_first and len(shape) == 3
    steps, *batch = (shape[1], shape[0]) if batch_first else shape[:-1]
    rows, state_shapes = batch[0] if batch else 1, [(depth, *batch, n) for n in (width, cells)]
    return BatchShape(
        np.full(steps, rows, np.int64), rows, (steps, *batch), batch_first, state_shapes
    )
