"""The operations, each with one signature on every backend, and its weights packed once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..backends.base import Backend, Packed, Steps
from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, Weights


@dataclass(frozen=True)
class Prepacked:
    """Takes the place of a layer's weights, where those are packed already."""

    packed: Packed


class Operation:
    def __init__(self, backend: Backend, pack: Callable[[Any], Packed], weights: Any) -> None:
        self._backend = backend
        is_packed = isinstance(weights, Prepacked)
        self.packed = weights.packed if is_packed else pack(backend.place(weights))


class CharConv(Operation):
    def __init__(self, backend: Backend, conv: CharConvWeights | Prepacked) -> None:
        super().__init__(backend, backend.pack_char_conv, conv)

    def __call__(self, ids: np.ndarray) -> Array:
        return self._backend.char_conv(ids, self.packed)

    def unpack(self) -> CharConvWeights:
        embedding, filters, activation = self._backend.unpack(self.packed)
        return CharConvWeights(embedding, tuple(map(LinearWeights._make, filters)), activation)


class Highway(Operation):
    def __init__(self, backend: Backend, layer: HighwayWeights | Prepacked) -> None:
        super().__init__(backend, backend.pack_highway, layer)

    def __call__(self, x: Array) -> Array:
        return self._backend.highway(x, self.packed)

    def unpack(self) -> HighwayWeights:
        return HighwayWeights(*self._backend.unpack(self.packed))


class Linear(Operation):
    """A product that is written into chosen rows of a table, `width` wide."""

    def __init__(self, backend: Backend, layer: LinearWeights | Prepacked) -> None:
        super().__init__(backend, backend.pack_linear, layer)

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

    def __init__(
        self, backend: Backend, *cells: LstmWeights | Prepacked, of_words: bool = False
    ) -> None:
        def pack(cells: tuple[LstmWeights, ...]) -> Packed:
            return backend.pack_lstm(*cells, of_words=of_words)

        if isinstance(first := cells[0], Prepacked):  # which holds every direction
            super().__init__(backend, pack, first)
            sizes = self.packed.describe()
            self.cells, self.width = sizes["cells"], sizes["projected"] or sizes["cells"]
        else:
            super().__init__(backend, pack, cells)
            self.cells, self.width = len(first.projection), len(first.recurrent)
        # `inputs[d]` makes the `gates[d]` that a call takes.
        self.inputs = [Linear(backend, Prepacked(product)) for product in self.packed.inputs]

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


def prepack(backend: Backend, weights: Weights) -> Weights:
    """The same model with each layer `Prepacked`, as an engine on this backend would pack it."""

    def packed(operation: Operation) -> Any:
        return Prepacked(operation.packed)

    encoder, stack = weights
    encoder = encoder._replace(
        conv=packed(CharConv(backend, encoder.conv)),
        highways=tuple(packed(Highway(backend, layer)) for layer in encoder.highways),
        projection=packed(Linear(backend, encoder.projection)),
    )
    lstms = (Lstm(backend, *cells, of_words=not depth) for depth, cells in enumerate(stack.layers))
    return Weights(encoder, stack._replace(layers=tuple((packed(lstm),) for lstm in lstms)))
