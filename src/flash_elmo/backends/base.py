"""What a backend provides: weight packing and kernel launch, nothing else."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

Packed = list[Tensor]  # weights in the backend's own layout


class Backend(ABC):
    """One set of kernels, at one precision, on one device.

    Activations and state are float32 at every precision. Indices are int64 tensors on the host.
    """

    name: str  # unique among backends, such as "cpu/avx2/fp32"
    precision: str
    device: torch.device
    max_words: int  # encoded at once
    max_rows: int  # sentences stepped together
    max_tokens: int  # whose input products are held at once; at least max_rows
    caches_words: bool  # whether looking a word up is cheaper than computing it
    keeps_scratch = True  # whether fresh memory is costly, so that buffers are kept between calls

    def threads(self) -> int:
        """Among how many CPU threads a kernel would divide its work now."""
        return 0

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    @abstractmethod
    def pack_char_conv(self, conv: CharConvWeights) -> Packed: ...

    @abstractmethod
    def char_conv(
        self, ids: Tensor, packed: Packed, spans: list[int], counts: list[int], activation: str
    ) -> Tensor:
        """(words, channels), from int32 ids of shape (words, characters) on the host."""

    @abstractmethod
    def pack_highway(self, layer: HighwayWeights) -> Packed: ...

    @abstractmethod
    def highway(self, x: Tensor, packed: Packed) -> Tensor: ...

    @abstractmethod
    def pack_linear(self, layer: LinearWeights) -> Packed: ...

    @abstractmethod
    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: Tensor | None) -> None:
        """Write the product to `out[rows]`, or to the first rows of `out`."""

    @abstractmethod
    def pack_gates(self, cell: LstmWeights) -> tuple[Packed, int]:
        """The input product as `linear` takes it, and the width of the `out` that `lstm` reads."""

    @abstractmethod
    def pack_lstm(self, forward: LstmWeights, backward: LstmWeights) -> Packed: ...

    @abstractmethod
    def lstm(
        self,
        gates: list[Tensor],
        index: Tensor,
        sizes: Tensor,
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: Packed,
        clips: list[float],
        kept: Tensor | None = None,
    ) -> Tensor:
        """Step both directions of a layer, and return their outputs, (2, tokens, width).

        Tokens are in step order. Step t covers the first `sizes[t]` rows of the state, and the
        sizes never grow. Token i of direction d has the input product `gates[d][index[d, i]]`.
        `residual` is added to the outputs. h, (2, rows, width), and c, (2, rows, cells), are
        updated in place. `clips` is each direction's cell clip and projection clip in turn.
        """
