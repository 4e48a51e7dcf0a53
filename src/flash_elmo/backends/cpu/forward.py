"""The native layers, behind a backend's methods."""

import functools
import math
from typing import Any

import numpy as np

from ... import _native, threads
from ...arrays import Array, to_numpy
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, map_tensors
from ..base import Backend, Steps, T

_ALIGNED_BYTES = 1 << 14  # from here on, starting on a cache line saves more than it takes
_WINDOW_WORK = 10.5e9  # multiply-adds that take a core about a quarter of a second in float32
_launcher = functools.cache(_native.Launcher)


class CpuForward(Backend):
    device = "cpu"
    beside_torch = False  # whether torch's threads are at work between the kernels
    max_words = 1152
    max_rows = 96
    max_tokens = 1144
    caches_words = True
    relative_tanh = (
        False  # in `lstm`. ELMo's vectors have the bits of a tanh with an absolute error
    )
    native = _native  # the tests put other platforms' kernels here

    def __init__(self, target: str, precision: str) -> None:
        self.target, self.precision = target, precision
        # In int8, the two products that a word vector passes would cause half the squared error.
        # They are made once for each word, and so cost little.
        self._for_words = precision.replace("int8", "int16")
        self.is_exact = precision == "fp32"
        self.name = f"cpu/{target}/{precision}"

    def threads(self) -> int:
        return threads.count()

    def max_work(self) -> float:
        return _WINDOW_WORK * max(self.threads(), 2) * (2 if self.precision == "int8" else 1)

    def launcher(self) -> _native.Launcher:
        count = threads.count()
        return _launcher(self.target, count, self.beside_torch and threads.can_borrow(count))

    def place(self, weights: T) -> T:
        return map_tensors(to_numpy, weights)

    def copy_rows(self, to: Array, to_rows: np.ndarray, source: Array, rows: np.ndarray) -> None:
        _native.copy_rows(to, to_rows, np.ascontiguousarray(source), rows, self._copiers())

    def copy_parts(
        self, layers: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
    ) -> list[np.ndarray]:
        parts = [np.empty((len(layers), n, layers.shape[2]), np.float32) for n in lengths.tolist()]
        _native.copy_parts(parts, layers, firsts, self._copiers())
        return parts

    def _copiers(self) -> int:
        return 1 if self.beside_torch else threads.count()

    def empty(self, *shape: int) -> Array:
        if (size := 4 * math.prod(shape)) < _ALIGNED_BYTES:
            return np.empty(shape, np.float32)
        raw = np.empty(size + _native.ALIGNMENT, np.uint8)
        return np.ndarray(shape, np.float32, raw, -raw.ctypes.data % _native.ALIGNMENT)

    def unpack(self, packed: _native.PackedLayer) -> tuple[Any, ...]:
        return packed.unpack(self.launcher())

    def pack_char_conv(self, conv: CharConvWeights) -> _native.Conv:
        return self.native.Conv(self.launcher(), *self.place(conv))

    def char_conv(self, ids: Array, packed: _native.Conv, kept: Array | None = None) -> Array:
        out = self.empty(len(ids), packed.channels)
        packed.run(self.launcher(), as_input(ids), out, kept)
        return out

    def pack_highway(self, layer: HighwayWeights) -> _native.Highway:
        return self.native.Highway(self.launcher(), self.precision, *self.place(layer))

    def highway(self, x: Array, packed: _native.Highway, kept: Array | None = None) -> Array:
        out = self.empty(*x.shape)
        packed.run(self.launcher(), as_input(x), out, kept)
        return out

    def pack_linear(self, layer: LinearWeights) -> _native.Linear:
        return self.native.Linear(self.launcher(), self._for_words, *self.place(layer))

    def linear(self, x: Array, packed: _native.Linear, out: Array, rows: np.ndarray | None) -> None:
        packed.run(self.launcher(), as_input(x), out, rows)

    def log_softmax(self, x: Array, packed: _native.Linear, targets: np.ndarray) -> np.ndarray:
        """Of the product, at one column for each row. Only the CPU has this kernel."""
        out = np.empty(len(x), np.float32)
        packed.log_softmax(self.launcher(), as_input(x), targets, out)
        return out

    def pack_lstm(
        self, *cells: LstmWeights, of_words: bool = False, input_precision: str | None = None
    ) -> _native.LstmLayer:
        cells = self.place(cells)
        if all(_is_identity(cell.projection) for cell in cells):
            cells = tuple(cell._replace(projection=cell.projection[:, :0]) for cell in cells)
        for_inputs = input_precision or (self._for_words if of_words else self.precision)
        return self.native.LstmLayer(self.launcher(), self.precision, for_inputs, cells)

    def lstm(
        self,
        gates: list[Array],
        steps: list[Steps],
        residual: Array | None,
        h: Array,
        c: Array,
        packed: _native.LstmLayer,
        kept: Array | None = None,
    ) -> Array:
        out = self.empty(len(steps), max(len(own.index) for own in steps), h.shape[2])
        packed.run(self.launcher(), gates, steps, h, c, out, residual, kept, self.relative_tanh)
        return out

    def lstm_from_inputs(
        self,
        x: Array,
        steps: list[Steps],
        residual: Array | None,
        h: Array,
        c: Array,
        packed: _native.LstmLayer,
    ) -> Array:
        out = self.empty(len(steps), max(len(own.index) for own in steps), h.shape[2])
        packed.run_from_inputs(self.launcher(), as_input(x), steps, h, c, out, residual)
        return out

    def lstm_sequences(
        self, x: Array, sizes: np.ndarray, h: Array, c: Array, packed: _native.LstmLayer
    ) -> Array:
        """As torch's LSTM does, on tokens in step order: (tokens, directions * width)."""
        out = np.empty((len(x), len(h) * h.shape[2]), np.float32)
        packed.run_sequences(self.launcher(), x, sizes, h, c, out)
        return out


def _is_identity(projection: np.ndarray) -> bool:
    """An ELMo checkpoint that has no projection is given the identity."""
    cells, width = projection.shape
    if width != cells:
        return False
    return bool((projection.diagonal() == 1).all() and np.count_nonzero(projection) == cells)


def as_input(x: Array) -> np.ndarray:
    """The kernels' own arrays are like this already, but training gives tensors."""
    return np.ascontiguousarray(x if isinstance(x, np.ndarray) else x.numpy(force=True))
