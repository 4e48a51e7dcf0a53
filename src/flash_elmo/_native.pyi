"""The C++ kernels. Weights are float32 with any strides, and all other arrays are C-contiguous.

Every call checks its arguments, and raises ValueError or TypeError unless they fit together.
"""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray
from typing_extensions import Self

_Steps = tuple[ndarray, ndarray, ndarray | None]  # as `Steps` in engine/layers.py
_Cell = tuple[ndarray, ndarray, ndarray, ndarray, float, float]  # as `LstmWeights`

LAYOUT_VERSION: int  # of a layer's buffer and description
ALIGNMENT: int  # of a buffer, in bytes

def targets() -> list[str]: ...
def usable_cpus() -> int: ...
def copy_rows(
    to: ndarray, to_rows: ndarray, source: ndarray, rows: ndarray, threads: int, /
) -> None: ...
def add_rows(
    to: ndarray, to_rows: ndarray, source: ndarray, rows: ndarray, threads: int, /
) -> None: ...
def copy_parts(parts: list[ndarray], layers: ndarray, firsts: ndarray, threads: int, /) -> None: ...

class Launcher:
    def __init__(self, target: str, threads: int, beside_torch: bool = False) -> None: ...

class PackedLayer:
    @property
    def buffer(self) -> ndarray:
        """A read-only view of all its weights, as bytes."""
    def describe(self) -> dict[str, Any]: ...
    @classmethod
    def adopt(cls, buffer: ndarray, **description: Any) -> Self:
        """The layer that had this buffer and description. It keeps the buffer, and no copy."""

class Conv(PackedLayer):
    def __init__(
        self,
        launcher: Launcher,
        embedding: ndarray,
        filters: Sequence[tuple[ndarray, ndarray]],
        activation: str,
    ) -> None: ...
    @property
    def channels(self) -> int: ...
    def run(
        self, launcher: Launcher, ids: ndarray, out: ndarray, saved: ndarray | None = None
    ) -> None: ...

class Highway(PackedLayer):
    def __init__(
        self,
        launcher: Launcher,
        precision: str,
        transform: ndarray,
        transform_bias: ndarray,
        carry: ndarray,
        carry_bias: ndarray,
    ) -> None: ...
    def run(
        self, launcher: Launcher, x: ndarray, out: ndarray, saved: ndarray | None = None
    ) -> None: ...

class Linear(PackedLayer):
    def __init__(
        self, launcher: Launcher, precision: str, weight: ndarray, bias: ndarray
    ) -> None: ...
    @property
    def width(self) -> int: ...
    def run(
        self, launcher: Launcher, x: ndarray, out: ndarray, rows: ndarray | None = None
    ) -> None: ...
    def log_softmax(
        self, launcher: Launcher, x: ndarray, targets: ndarray, out: ndarray
    ) -> None: ...

class LstmLayer(PackedLayer):
    def __init__(
        self, launcher: Launcher, precision: str, input_precision: str, cells: Sequence[_Cell]
    ) -> None: ...
    @staticmethod
    def saved_shape(tokens: int, cells: int) -> tuple[int, int, int]: ...
    @property
    def inputs(self) -> list[Linear]: ...
    def run(
        self,
        launcher: Launcher,
        gates: Sequence[ndarray],
        steps: Sequence[_Steps],
        h: ndarray,
        c: ndarray,
        out: ndarray,
        residual: ndarray | None = None,
        saved: ndarray | None = None,
        relative_tanh: bool = False,
    ) -> None: ...
    def run_from_inputs(
        self,
        launcher: Launcher,
        x: ndarray,
        steps: Sequence[_Steps],
        h: ndarray,
        c: ndarray,
        out: ndarray,
        residual: ndarray | None = None,
    ) -> None: ...
    def run_sequences(
        self, launcher: Launcher, x: ndarray, sizes: ndarray, h: ndarray, c: ndarray, out: ndarray
    ) -> None: ...

def char_conv_backward(
    launcher: Launcher,
    ids: ndarray,
    embedding: ndarray,
    filter: ndarray,
    first: int,
    activation: str,
    out: ndarray,
    saved: ndarray,
    grad: ndarray,
    grad_filter: ndarray,
    grad_bias: ndarray,
    grad_embedding: ndarray,
) -> None: ...
def highway_backward(
    launcher: Launcher,
    x: ndarray,
    saved: ndarray,
    grad: ndarray,
    grad_sums: ndarray,
    grad_x: ndarray,
) -> None: ...
def lstm_backward(
    launcher: Launcher,
    recurrent: ndarray,
    projection: ndarray,
    cell_clip: float,
    proj_clip: float,
    sizes: ndarray,
    out: ndarray,
    saved: ndarray,
    grad: ndarray,
    grad_h: ndarray,
    grad_c: ndarray,
    grad_gates: ndarray,
    grad_projected: ndarray,
    unprojected: ndarray,
) -> None: ...
