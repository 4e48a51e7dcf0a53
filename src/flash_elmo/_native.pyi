from numpy import ndarray

def targets() -> list[str]: ...

class Launcher:
    def __init__(self, target: str, precision: str, threads: int, /) -> None: ...
    def char_conv(
        self,
        ids: ndarray,
        embedding: ndarray,
        filter: ndarray,
        span: int,
        first: int,
        count: int,
        use_tanh: bool,
        out: ndarray,
        kept: ndarray,
        /,
    ) -> None: ...
    def highway(self, x: ndarray, weights: ndarray, out: ndarray, kept: ndarray, /) -> None: ...
    def linear(self, x: ndarray, weights: ndarray, rows: ndarray, out: ndarray, /) -> None: ...
    def lstm(
        self,
        gates: ndarray,
        index: ndarray,
        sizes: ndarray,
        residual: ndarray,
        recurrent: ndarray,
        projection: ndarray,
        group_cells: int,
        cell_clip: float,
        proj_clip: float,
        h: ndarray,
        c: ndarray,
        out: ndarray,
        kept: ndarray,
        /,
    ) -> None: ...
    # The arguments of these are the fields of their structs in csrc/kernels.h.
    def char_conv_backward(self, *fields: ndarray | int) -> None: ...
    def highway_backward(self, *fields: ndarray) -> None: ...
    def lstm_backward(self, *fields: ndarray | float) -> None: ...
    def multiply_adds(self, rounds: int, /) -> float: ...
    def read_bytes(self, memory: ndarray, streams: int, /) -> float: ...
