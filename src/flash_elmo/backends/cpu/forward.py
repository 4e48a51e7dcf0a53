"""The native layers, behind a backend's methods."""

import copy
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import _native, threads
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, map_tensors
from ..base import Backend, Steps

_HUGE_FLOATS = 1 << 20  # from here on, huge pages save more than they take to ask for


class CpuForward(Backend):
    device = torch.device("cpu")
    max_words = 1152
    max_rows = 96
    max_tokens = 1144
    max_work = 21e9  # about a quarter of a second on two cores
    caches_words = True
    native = _native  # the tests put other platforms' kernels here

    def __init__(self, target: str, precision: str) -> None:
        self.target, self.precision = target, precision
        # In int8, the two products that a word vector passes would cause half the squared error.
        # They are made once for each word, and so cost little.
        self._for_words = precision.replace("int8", "bf16")
        self._beside_torch = True
        self.name = f"cpu/{target}/{precision}"

    def threads(self) -> int:
        return threads.count()

    def launcher(self) -> _native.Launcher:
        count = threads.count()
        # OpenMP would end and restart its threads if asked for another number than torch's.
        borrows = self._beside_torch and count == torch.get_num_threads()
        return self.native.Launcher(self.target, count, borrows)

    def without_torch(self) -> Backend:
        alone = copy.copy(self)
        alone._beside_torch = False  # noqa: SLF001
        return alone

    def copy_rows(self, to: Tensor, to_rows: np.ndarray, source: Tensor, rows: np.ndarray) -> None:
        _native.copy_rows(to.numpy(), to_rows, as_input(source), rows, self._copiers())

    def copy_parts(
        self, layers: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
    ) -> list[np.ndarray]:
        parts = [np.empty((len(layers), n, layers.shape[2]), np.float32) for n in lengths.tolist()]
        _native.copy_parts(parts, layers, firsts, self._copiers())
        return parts

    def _copiers(self) -> int:
        return 1 if self._beside_torch else threads.count()

    def empty(self, *shape: int) -> Tensor:
        if math.prod(shape) < _HUGE_FLOATS:
            return super().empty(*shape)
        return torch.from_numpy(_aligned(shape))

    def pack_char_conv(self, conv: CharConvWeights) -> _native.Conv:
        return self.native.Conv(self.launcher(), *as_arrays(conv))

    def char_conv(self, ids: Tensor, packed: _native.Conv, kept: Tensor | None = None) -> Tensor:
        out = self.empty(len(ids), packed.channels)
        packed.run(self.launcher(), as_input(ids), out.numpy(), _maybe(kept))
        return out

    def pack_highway(self, layer: HighwayWeights) -> _native.Highway:
        return self.native.Highway(self.launcher(), self.precision, *as_arrays(layer))

    def highway(self, x: Tensor, packed: _native.Highway, kept: Tensor | None = None) -> Tensor:
        out = self.empty(*x.shape)
        packed.run(self.launcher(), as_input(x), out.numpy(), _maybe(kept))
        return out

    def pack_linear(self, layer: LinearWeights) -> _native.Linear:
        return self.native.Linear(self.launcher(), self._for_words, *as_arrays(layer))

    def linear(self, x: Tensor, packed: _native.Linear, out: Tensor, rows: Tensor | None) -> None:
        packed.run(self.launcher(), as_input(x), out.numpy(), _maybe(rows))

    def pack_lstm(self, *cells: LstmWeights, of_words: bool = False) -> _native.LstmLayer:
        if all(_is_identity(cell.projection) for cell in cells):
            cells = tuple(cell._replace(projection=cell.projection[:, :0]) for cell in cells)
        for_inputs = self._for_words if of_words else self.precision
        return self.native.LstmLayer(self.launcher(), self.precision, for_inputs, as_arrays(cells))

    def lstm(
        self,
        gates: list[Tensor],
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: _native.LstmLayer,
        kept: Tensor | None = None,
    ) -> Tensor:
        out = self.empty(len(steps), max(len(own.index) for own in steps), h.shape[2])
        tables, results = list(map(as_input, gates)), (h.numpy(), c.numpy(), out.numpy())
        packed.run(self.launcher(), tables, steps, *results, _maybe(residual), _maybe(kept))
        return out

    def lstm_from_inputs(
        self,
        x: Tensor,
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: _native.LstmLayer,
    ) -> Tensor:
        out = self.empty(len(steps), max(len(own.index) for own in steps), h.shape[2])
        results = h.numpy(), c.numpy(), out.numpy()
        packed.run_from_inputs(self.launcher(), as_input(x), steps, *results, _maybe(residual))
        return out


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Uninitialised floats on a cache line. NumPy asks for huge pages, and torch does not."""
    size = 4 * math.prod(shape)
    raw = np.empty(size + _native.ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _native.ALIGNMENT
    return raw[start : start + size].view(np.float32).reshape(shape)


def _is_identity(projection: Tensor) -> bool:
    """An ELMo checkpoint that has no projection is given the identity."""
    cells, width = projection.shape
    if width != cells:
        return False
    return bool(projection.diagonal().eq(1).all() and projection.count_nonzero() == cells)


def as_arrays(weights: Any) -> Any:
    """The same nested tuples, with the strides that they have."""
    to_array: Any = lambda x: x.detach().float().numpy()  # noqa: E731
    return map_tensors(to_array, weights)


def as_input(x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.numpy(force=x.requires_grad))


def _maybe(x: Tensor | None) -> np.ndarray | None:
    return None if x is None else as_input(x)
