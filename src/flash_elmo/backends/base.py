"""What a backend provides: weight packing and kernel launch, nothing else."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

Packed = list[Tensor]  # weights in the backend's own layout
Kept = list[Tensor]  # what a forward kernel leaves for its backward kernel, likewise


class LstmGradients(NamedTuple):
    """From these, plain products give the weights' gradients. Each is (2, tokens, size)."""

    gates: Tensor  # of the gates' sums, ordered i, f, g, o
    projected: Tensor  # of the projection's result, before its clip
    unprojected: Tensor  # not a gradient: what the projection multiplied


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
    ) -> Tensor:
        """Step both directions of a layer, and return their outputs, (2, tokens, width).

        Tokens are in step order. Step t covers the first `sizes[t]` rows of the state, and the
        sizes never grow. Token i of direction d has the input product `gates[d][index[d, i]]`.
        `residual` is added to the outputs. h, (2, rows, width), and c, (2, rows, cells), are
        updated in place. `clips` is each direction's cell clip and projection clip in turn.
        """

    # For training, each kernel has a form that also returns what its backward kernel needs.
    # `grad` is the gradient of `out`, and a backward kernel leaves `kept` as it found it.

    @abstractmethod
    def char_conv_keeping(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Kept]: ...

    @abstractmethod
    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, kept: Kept, grad: Tensor
    ) -> list[Tensor]:
        """The gradient of the embedding, then those of each filter's weight and bias."""

    @abstractmethod
    def highway_keeping(self, x: Tensor, layer: HighwayWeights) -> tuple[Tensor, Kept]: ...

    @abstractmethod
    def highway_backward(self, x: Tensor, kept: Kept, grad: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the transform's and the carry gate's sums, (words, 2 * channels), and
        the part of x's gradient that passes through neither product.
        """

    @abstractmethod
    def lstm_keeping(
        self,
        inputs: list[Tensor],
        index: Tensor,
        sizes: Tensor,
        h: Tensor,
        c: Tensor,
        cells: tuple[LstmWeights, LstmWeights],
    ) -> tuple[Tensor, Kept]:
        """`lstm` with no residual. Token i of direction d reads `inputs[d][index[d, i]]`."""

    @abstractmethod
    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, LstmWeights],
        out: Tensor,
        kept: Kept,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        """`grad_h` and `grad_c` hold the final state's gradient, and receive the first state's."""
