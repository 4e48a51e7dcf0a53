"""The operations, each with one signature on every backend, and its weights packed once."""

from typing import TypeVar

import numpy as np

from ..arrays import Array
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
        super().__init__(backend, backend.pack_char_conv(backend.place(conv)))

    def __call__(self, ids: np.ndarray) -> Array:
        return self._backend.char_conv(ids, self.packed)

    def unpack(self) -> CharConvWeights:
        embedding, filters, activation = self._backend.unpack(self.packed)
        return CharConvWeights(embedding, tuple(map(LinearWeights._make, filters)), activation)


class Highway(Operation):
    def __init__(self, backend: Backend, layer: HighwayWeights) -> None:
        super().__init__(backend, backend.pack_highway(backend.place(layer)))

    def __call__(self, x: Array) -> Array:
        return self._backend.highway(x, self.packed)

    def unpack(self) -> HighwayWeights:
        return HighwayWeights(*self._backend.unpack(self.packed))


class Linear(Operation):
    """A product that is written into chosen rows of a table, `width` wide."""

    def __init__(self, backend: Backend, layer: LinearWeights) -> None:
        super().__init__(backend, backend.pack_linear(backend.place(layer)))

    @property
    def width(self) -> int:
        return self.packed.width

    def __call__(self, x: Array, out: Array, rows: np.ndarray | None = None) -> Array:
        self._backend.linear(x, self.packed, out, rows)
        return out

    def unpack(self) -> LinearWeights:
        return LinearWeights(*self._backend.unpack(self.packed))


class Lstm(Operation):
    """The directions of one layer. `Backend` describes the arguments."""

    def __init__(self, backend: Backend, *cells: LstmWeights, of_words: bool = False) -> None:
        super().__init__(backend, backend.pack_lstm(*backend.place(cells), of_words=of_words))
        self.cells, self.width = len(cells[0].projection), len(cells[0].recurrent)
        # `inputs[d]` makes the `gates[d]` that a call takes.
        self.inputs = [Linear.of(backend, product) for product in self.packed.inputs]

    def __call__(
        self, gates: list[Array], steps: list[Steps], residual: Array | None, h: Array, c: Array
    ) -> Array:
        return self._backend.lstm(gates, steps, residual, h, c, self.packed)

    def from_inputs(
        self, x: Array, steps: list[Steps], residual: Array | None, h: Array, c: Array
    ) -> Array:
        return self._backend.lstm_from_inputs(x, steps, residual, h, c, self.packed)

    def unpack(self) -> tuple[LstmWeights, ...]:
        cells = tuple(map(LstmWeights._make, self._backend.unpack(self.packed)))
        if cells[0].projection.size:
            return cells
        identity = np.eye(self.cells, dtype=np.float32)  # which is not packed
        return tuple(cell._replace(projection=identity) for cell in cells)
