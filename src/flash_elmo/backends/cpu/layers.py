"""The native layers, as the engine calls them. Each allocates its result and launches a kernel."""

from typing import TYPE_CHECKING

import numpy as np

from ... import _native
from ...arrays import Array, to_numpy
from ...engine.layers import Steps
from ...profiling import named

if TYPE_CHECKING:
    from .forward import CpuForward


class CharConv:
    def __init__(self, backend: "CpuForward", native: _native.Conv) -> None:
        self._backend, self.native, self.channels = backend, native, native.channels

    def __call__(self, ids: Array, saved: Array | None = None) -> np.ndarray:
        out = self._backend.empty(len(ids), self.channels)
        named("char_conv", self.native.run)(self._backend.launcher(), as_input(ids), out, saved)
        return out


class Highway:
    def __init__(self, backend: "CpuForward", native: _native.Highway) -> None:
        self._backend, self.native = backend, native

    def __call__(self, x: Array, saved: Array | None = None) -> np.ndarray:
        out = self._backend.empty(*x.shape)
        named("highway", self.native.run)(self._backend.launcher(), as_input(x), out, saved)
        return out


class Linear:
    def __init__(self, backend: "CpuForward", native: _native.Linear, name: str = "linear") -> None:
        self._backend, self.native, self.width, self._name = backend, native, native.width, name

    def __call__(self, x: Array, out: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        named(self._name, self.native.run)(self._backend.launcher(), as_input(x), out, rows)
        return out

    def log_softmax(self, x: Array, targets: np.ndarray) -> np.ndarray:
        """The log-softmax of the product, at one column for each row. Only the CPU has this."""
        out, launcher = np.empty(len(x), np.float32), self._backend.launcher()
        named("log_softmax", self.native.log_softmax)(launcher, as_input(x), targets, out)
        return out


class Lstm:
    def __init__(self, backend: "CpuForward", native: _native.LstmLayer) -> None:
        self._backend, self.native, sizes = backend, native, native.describe()
        self.cells, self.width = sizes["cells"], sizes["projected"] or sizes["cells"]
        self.inputs = [Linear(backend, product, "input_product") for product in native.inputs]

    def __call__(
        self,
        gates: list[np.ndarray],
        steps: list[Steps],
        residual: np.ndarray | None,
        h: np.ndarray,
        c: np.ndarray,
        saved: np.ndarray | None = None,
    ) -> np.ndarray:
        backend, out, run = self._backend, self._outputs(steps), named("lstm", self.native.run)
        run(backend.launcher(), gates, steps, h, c, out, residual, saved, backend.relative_tanh)
        return out

    def from_inputs(
        self,
        x: Array,
        steps: list[Steps],
        residual: np.ndarray | None,
        h: np.ndarray,
        c: np.ndarray,
    ) -> np.ndarray:
        out, run = self._outputs(steps), named("lstm", self.native.run_from_inputs)
        run(self._backend.launcher(), as_input(x), steps, h, c, out, residual)
        return out

    def sequences(
        self, x: np.ndarray, sizes: np.ndarray, h: np.ndarray, c: np.ndarray
    ) -> np.ndarray:
        """As torch's LSTM does, on tokens in step order: (tokens, directions * width)."""
        out = np.empty((len(x), len(h) * self.width), np.float32)
        named("lstm", self.native.run_sequences)(self._backend.launcher(), x, sizes, h, c, out)
        return out

    def _outputs(self, steps: list[Steps]) -> np.ndarray:
        tokens = max(len(steps[0].index), len(steps[-1].index))
        return self._backend.empty(len(steps), tokens, self.width)


def as_input(x: Array) -> np.ndarray:
    """The kernels' own arrays are like this already, but training gives tensors."""
    if not isinstance(x, np.ndarray):
        x = to_numpy(x) if x.is_floating_point() else x.numpy()
    return np.ascontiguousarray(x)
