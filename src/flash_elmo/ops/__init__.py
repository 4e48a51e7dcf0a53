"""The operations, each with one signature on every backend, and its weights packed once."""

from functools import cached_property
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..backends.base import Backend, Packed, Steps
from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

Kind = TypeVar("Kind", bound="Operation")


class Operation:
    _backend: Backend
    packed: Packed

    @classmethod
    def of(cls: type[Kind], backend: Backend, packed: Packed) -> Kind:
        """From weights that are packed already."""
        operation = cls.__new__(cls)
        Operation.__init__(operation, backend, packed)
        return operation

    def __init__(self, backend: Backend, packed: Packed) -> None:
        self._backend, self.packed = backend, packed


class CharConv(Operation):
    def __init__(self, backend: Backend, conv: CharConvWeights) -> None:
        super().__init__(backend, backend.pack_char_conv(conv))

    def __call__(self, ids: np.ndarray) -> Tensor:
        return self._backend.char_conv(torch.from_numpy(ids), self.packed)


class Highway(Operation):
    def __init__(self, backend: Backend, layer: HighwayWeights) -> None:
        super().__init__(backend, backend.pack_highway(layer))

    def __call__(self, x: Tensor) -> Tensor:
        return self._backend.highway(x, self.packed)


class Linear(Operation):
    """A product that is written into chosen rows of a table, `width` wide."""

    def __init__(self, backend: Backend, layer: LinearWeights) -> None:
        super().__init__(backend, backend.pack_linear(layer))

    @property
    def width(self) -> int:
        return self.packed.width

    def __call__(self, x: Tensor, out: Tensor, rows: np.ndarray | None = None) -> Tensor:
        places = None if rows is None else torch.from_numpy(rows)
        self._backend.linear(x, self.packed, out, places)
        return out


class Lstm(Operation):
    """The directions of one layer. `Backend` describes the arguments."""

    def __init__(self, backend: Backend, *cells: LstmWeights, of_words: bool = False) -> None:
        super().__init__(backend, backend.pack_lstm(*cells, of_words=of_words))

    @cached_property
    def inputs(self) -> list[Linear]:
        """`inputs[d]` makes the `gates[d]` that a call takes."""
        return [Linear.of(self._backend, product) for product in self.packed.inputs]

    def __call__(
        self, gates: list[Tensor], steps: list[Steps], residual: Tensor | None, h: Tensor, c: Tensor
    ) -> Tensor:
        return self._backend.lstm(gates, steps, residual, h, c, self.packed)

    def from_inputs(
        self, x: Tensor, steps: list[Steps], residual: Tensor | None, h: Tensor, c: Tensor
    ) -> Tensor:
        return self._backend.lstm_from_inputs(x, steps, residual, h, c, self.packed)
