"""Runs LSTM layers on tokens that are in step order, as those of a `PackedSequence` are.

Step t has sizes[t] rows, and the sizes never grow. h and c are (directions, rows, size).
"""

import numpy as np
import torch
from torch import Tensor

from ..backends import gradients
from ..backends.cpu.backward import CpuBackend
from ..reference import State
from ..weights import LstmWeights

Layer = tuple[LstmWeights, ...]  # one for each direction
_NARROW_INPUT = 128  # features
_FINER_PRECISION = {"int8": "int16", "int16": "fp32"}


def with_gradients(
    backend: CpuBackend, layer: Layer, x: Tensor, sizes: np.ndarray, state: State
) -> tuple[Tensor, State]:
    """One layer's outputs, (tokens, directions * width), and its final state."""
    reversals = [torch.from_numpy(_reversed_order(sizes)) for _ in layer[1:]]
    inputs = [x, *(x.index_select(0, order) for order in reversals)]
    out, final = gradients.lstm(backend.with_relative_tanh(), inputs, None, sizes, state, layer)
    forward, *backward = out.unbind()
    return torch.cat([forward, *map(torch.index_select, backward, [0], reversals)], dim=1), final


class PackedLayer:
    """A layer whose weights will not change. It takes arrays, which are quicker to handle."""

    def __init__(self, backend: CpuBackend, layer: Layer) -> None:
        # A narrow input is often raw features of very unequal sizes, such as a spectrum. Integers
        # lose much of those, and their product is a small part of the work.
        is_narrow = len(layer[0].input) <= max(_NARROW_INPUT, len(layer[0].recurrent) // 2)
        finer = _FINER_PRECISION.get(backend.precision) if is_narrow else None
        self._layer = backend.lstm(*layer, input_precision=finer)

    def __call__(
        self, x: np.ndarray, sizes: np.ndarray, h: np.ndarray, c: np.ndarray
    ) -> np.ndarray:
        """As `with_gradients`, but the state is updated in place."""
        return self._layer.sequences(x, sizes, h, c)


def _reversed_order(sizes: np.ndarray) -> np.ndarray:
    """The order of the tokens that reads each row from its end. It is its own inverse."""
    starts, step = sizes.cumsum() - sizes, np.arange(len(sizes)).repeat(sizes)
    row = np.arange(len(step)) - starts[step]
    return starts[(-sizes).searchsorted(-row) - 1 - step] + row
