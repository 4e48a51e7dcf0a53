"""The operations, each with one signature on every backend, and its weights packed once."""

import numpy as np
import torch
from torch import Tensor

from ..backends.base import Backend, Steps
from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, clips_of


class CharConv:
    def __init__(self, backend: Backend, conv: CharConvWeights) -> None:
        self._backend = backend
        self._packed = backend.pack_char_conv(conv)
        self._spans, self._counts = conv.sizes()
        self._activation = conv.activation

    def __call__(self, ids: np.ndarray) -> Tensor:
        filters = self._packed, self._spans, self._counts, self._activation
        return self._backend.char_conv(torch.from_numpy(ids), *filters)


class Highway:
    def __init__(self, backend: Backend, layer: HighwayWeights) -> None:
        self._backend = backend
        self._packed = backend.pack_highway(layer)

    def __call__(self, x: Tensor) -> Tensor:
        return self._backend.highway(x, self._packed)


class Linear:
    """A product that is written into chosen rows of a table, `width` wide."""

    def __init__(
        self, backend: Backend, layer: LinearWeights | LstmWeights, of_words: bool = False
    ) -> None:
        self._backend = backend
        if isinstance(layer, LstmWeights):
            self._packed, self.width = backend.pack_gates(layer, of_words)
        else:
            self._packed, self.width = backend.pack_linear(layer), len(layer.bias)

    def __call__(self, x: Tensor, out: Tensor, rows: np.ndarray | None = None) -> Tensor:
        places = None if rows is None else torch.from_numpy(rows)
        self._backend.linear(x, self._packed, out, places)
        return out


class Lstm:
    """The directions of one layer. `inputs[d]` makes the `gates[d]` that a call takes."""

    def __init__(self, backend: Backend, *cells: LstmWeights, of_words: bool = False) -> None:
        self._backend = backend
        self.inputs = [Linear(backend, cell, of_words) for cell in cells]
        self._packed = backend.pack_lstm(*cells)
        self._clips = clips_of(cells)

    def __call__(
        self,
        gates: list[Tensor],
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
    ) -> Tensor:
        """`Backend.lstm` describes the arguments."""
        return self._backend.lstm(gates, steps, residual, h, c, self._packed, self._clips)
