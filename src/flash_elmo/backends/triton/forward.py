"""The backend that packs weights for the Triton kernels, and launches them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...kernels.tiles import Tiles  # type: ignore[import-not-found]
from ...profiling import named
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights
from .. import TOO_LARGE_FOR_FP16
from ..base import KernelBackend
from .cuda import Gpu, Kernel
from .layers import CharConv, Highway, Linear, Lstm
from .padding import side_by_side
from .time_loop import TimeLoop

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


class TritonForward(KernelBackend):
    """The kernels that predict. `TritonBackend` adds those for gradients."""

    kind = "triton"
    max_words = 4096
    max_rows = 256
    max_tokens = 2048  # 268 MB of input products at the published size
    caches_words = False
    _packs_to_keep = True  # False if the packed weights serve one call, on one stream

    def __init__(self, gpu: Gpu, precision: str, tiles: Tiles) -> None:
        self.device, self.precision = gpu.device, precision
        self.name = f"triton/{gpu.device}/{precision}"
        self.gpu, self.tiles, self.upload = gpu, tiles, gpu.upload_together
        self.dtype = _DTYPES.get(precision, torch.float32)  # of a product's operands
        self.time_loop = TimeLoop(gpu, precision, tiles)

    def chosen_target(self) -> tuple[str, str]:
        name, (major, minor), _ = self.gpu.chip()
        return f"sm_{major}{minor}", f"The GPU is {name}."

    def char_conv(self, conv: CharConvWeights) -> CharConv:
        return CharConv(self, self.place(conv))

    def highway(self, layer: HighwayWeights) -> Highway:
        return Highway(self, self.place(layer))

    def linear(self, layer: LinearWeights) -> Linear:
        return Linear(self, *self.place(layer))

    def lstm(self, *cells: LstmWeights, of_words: bool = False) -> Lstm:
        return Lstm(self, *self.place(cells))

    def to_host(self, x: Tensor) -> np.ndarray:
        return self.gpu.download(x)

    def launch(self, kernel: Kernel, name: str, results: Sequence[int], *arguments: object) -> None:
        """Launch a block for each tile of the results, whose shape is (rows, columns)."""
        (rows, columns), tile = results, self.tiles[name]
        grid = columns // tile.COLUMNS, -(-rows // tile.ROWS)
        named(name, self.gpu.launch)(kernel, grid, *arguments, **tile.constants(self.precision))

    def partial_sums(self, loop: TimeLoop, h: Tensor) -> list[Tensor]:
        """Room for each direction's parts of a product whose sums are split among blocks."""
        return list(self.empty(*h.shape[:2], loop.splits, h.shape[2]))

    def matrices(self, matrices: Sequence[Tensor]) -> Tensor:
        """Several matrices as one operand of a product, each padded to whole tiles."""
        return self.operands(side_by_side(matrices))

    def operands(self, x: Tensor) -> Tensor:
        """Rounded as `kernels.arithmetic.operand` rounds."""
        x = x.to(self.dtype).contiguous()
        return to_tf32(x) if self.precision == "tf32" else x

    def finished(self, *packed: Tensor) -> list[Tensor]:
        """Check packed weights, and wait for them, so that any stream may read them."""
        if self._packs_to_keep:
            halves = [x.isinf().any() for x in packed if x.dtype == torch.float16]
            if halves and torch.stack(halves).any():
                raise ValueError(TOO_LARGE_FOR_FP16)
            self.gpu.wait()
        return list(packed)


def to_tf32(x: Tensor) -> Tensor:
    """Round to the nearest number with 10 bits of fraction. Tensor cores would truncate."""
    rounded = ((x.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)
    return torch.where(x.isnan(), x, rounded)
