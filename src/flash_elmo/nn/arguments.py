"""Between the forms that torch's LSTM takes and gives, and tokens in step order.

`Form` serves tensors, for gradients, and NumPy arrays. Without gradients, a short call
would spend most of its time on torch's small operations.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence


class Form(NamedTuple):
    sizes: np.ndarray  # how many rows each step has
    is_packed: bool
    is_batched: bool
    batch_first: bool

    def in_steps(self, x: Any, state: Sequence[Any]) -> tuple[Any, list[Any]]:
        """(tokens, inputs), and h and c with an axis for the rows."""
        x = x.swapaxes(0, 1) if self.batch_first else x
        return x.reshape(-1, x.shape[-1]), [s if self.is_batched else s[:, None] for s in state]

    def as_given(self, out: Any, h: Any, c: Any) -> tuple[Any, Any, Any]:
        if not self.is_batched:
            return out, h[:, 0], c[:, 0]
        out = out if self.is_packed else out.reshape(len(self.sizes), -1, out.shape[1])
        return out.swapaxes(0, 1) if self.batch_first else out, h, c


def form_of(layer: torch.nn.LSTM, given: Any, hx: Any) -> Form | None:
    """None for arguments that are wrong or empty."""
    is_packed = isinstance(given, PackedSequence)
    shape = (given.data if is_packed else given).shape
    if len(shape) not in (2, 3 - is_packed) or shape[-1] != layer.input_size or 0 in shape:
        return None
    is_batched, batch_first = is_packed or len(shape) == 3, layer.batch_first and len(shape) == 3
    if is_packed:
        sizes = given.batch_sizes.numpy().astype(np.int64)
        if sizes.sum() != shape[0] or sizes[-1] < 1 or (sizes[1:] > sizes[:-1]).any():
            return None
    else:
        sizes = np.empty(shape[batch_first], np.int64)
        sizes.fill(shape[not batch_first] if is_batched else 1)
    if hx is not None:
        wanted = [x if is_batched else x[::2] for x in state_shapes(layer, sizes)]
        if not isinstance(hx, tuple | list) or [part.shape for part in hx] != wanted:
            return None
    return Form(sizes, is_packed, is_batched, batch_first)


def state_shapes(layer: torch.nn.LSTM, sizes: np.ndarray) -> list[tuple[int, int, int]]:
    depth, rows = layer.num_layers * (2 if layer.bidirectional else 1), int(sizes[0])
    return [(depth, rows, layer.proj_size or layer.hidden_size), (depth, rows, layer.hidden_size)]
