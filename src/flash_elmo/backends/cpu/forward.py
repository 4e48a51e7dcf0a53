"""The CPU's kernels for a caller that only predicts. They work on arrays, and need no torch."""

import functools
import math
import os

import numpy as np

from ... import _native, threads
from ...arrays import Array, to_numpy
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, map_tensors
from ..base import KernelBackend, T
from .layers import CharConv, Highway, Linear, Lstm

TARGET_VARIABLE = "FLASH_ELMO_TARGET"
_ROWS_TO_SHARE = 128
_ALIGNED_BYTES = 1 << 14  # from here on, starting on a cache line saves more than it takes
_WINDOW_WORK = 10.5e9  # multiply-adds that take a core about a quarter of a second in float32
_launcher = functools.cache(_native.Launcher)


class CpuForward(KernelBackend):
    kind = device = "cpu"
    max_words = 1152
    max_rows = 96
    max_tokens = 1144
    shares_steps = caches_words = True
    beside_torch = False  # whether torch's threads are at work between the kernels
    # Whether an LSTM layer uses the tanh that stays accurate near zero, as torch's LSTM needs.
    # ELMo uses a cheaper one, whose error is the same size everywhere.
    relative_tanh = False
    native = _native  # The tests put other platforms' kernels here.

    def __init__(self, target: str, precision: str) -> None:
        self.target, self.precision = target, precision
        self.name = f"cpu/{target}/{precision}"
        # In int8, the two products that a word vector passes would cause half the squared error.
        # They are made once for each word, so they can be in int16 at little cost.
        self._word_precision = precision.replace("int8", "int16")

    def char_conv(self, conv: CharConvWeights) -> CharConv:
        return CharConv(self, self.native.Conv(self.launcher(), *self.place(conv)))

    def highway(self, layer: HighwayWeights) -> Highway:
        native = self.native.Highway(self.launcher(), self.precision, *self.place(layer))
        return Highway(self, native)

    def linear(self, layer: LinearWeights, precision: str | None = None) -> Linear:
        precision = precision or self._word_precision
        return Linear(self, self.native.Linear(self.launcher(), precision, *self.place(layer)))

    def lstm(
        self, *cells: LstmWeights, of_words: bool = False, input_precision: str | None = None
    ) -> Lstm:
        cells = self.place(cells)
        if all(_is_identity(cell.projection) for cell in cells):
            cells = tuple(cell._replace(projection=cell.projection[:, :0]) for cell in cells)
        for_inputs = input_precision or (self._word_precision if of_words else self.precision)
        return Lstm(self, self.native.LstmLayer(self.launcher(), self.precision, for_inputs, cells))

    def chosen_target(self) -> tuple[str, str]:
        supported = ", ".join(_native.targets())
        if os.environ.get(TARGET_VARIABLE) == self.target:
            return self.target, f"{TARGET_VARIABLE} asks for it. This CPU runs {supported}."
        return self.target, f"This CPU runs {supported}, of which the first is the fastest."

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
        _native.copy_rows(to, to_rows, np.ascontiguousarray(source), rows, self._copiers(len(rows)))

    def zero_sums(self, *shape: int) -> np.ndarray:
        return np.zeros(shape, np.float64)

    def add_rows(self, to: Array, to_rows: np.ndarray, source: Array, rows: np.ndarray) -> None:
        _native.add_rows(to, to_rows, np.ascontiguousarray(source), rows, self._copiers(len(rows)))

    def to_host(self, x: np.ndarray) -> np.ndarray:
        return x

    def copy_parts(
        self, layers: np.ndarray, firsts: list[int], lengths: list[int]
    ) -> list[np.ndarray]:
        if lengths == [layers.shape[1]]:  # No other sentence is in it, and nothing reuses it.
            return [np.ascontiguousarray(layers)]
        parts = [np.empty((len(layers), n, layers.shape[2]), np.float32) for n in lengths]
        _native.copy_parts(parts, layers, np.array(firsts, np.int64), self._copiers(sum(lengths)))
        return parts

    def _copiers(self, rows: int) -> int:
        """A few rows are copied sooner than another thread could wake."""
        return 1 if rows < _ROWS_TO_SHARE or self.beside_torch else threads.count()

    def empty(self, *shape: int) -> Array:
        if (size := 4 * math.prod(shape)) < _ALIGNED_BYTES:
            return np.empty(shape, np.float32)
        raw = np.empty(size + _native.ALIGNMENT, np.uint8)
        return np.ndarray(shape, np.float32, raw, -raw.ctypes.data % _native.ALIGNMENT)


def _is_identity(projection: np.ndarray) -> bool:
    """An ELMo checkpoint that has no projection is given the identity."""
    cells, width = projection.shape
    if width != cells:
        return False
    return bool((projection.diagonal() == 1).all() and np.count_nonzero(projection) == cells)
