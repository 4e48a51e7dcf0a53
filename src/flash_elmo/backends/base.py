"""What a backend provides: weight packing and kernel launch, nothing else."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..arrays import Array
from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

# A layer's weights in the backend's own layout. A product's have a `width` and an LSTM's have
# `inputs`, as in the two tuples below.
Packed = Any
T = TypeVar("T")


class CannotCompile(RuntimeError):
    """A kernel that is compiled at its first use could not be built or started on this device."""


class PackedLinear(NamedTuple):
    weights: Any
    width: int  # of the table that it writes to


class PackedLstm(NamedTuple):
    inputs: list[PackedLinear]  # each direction's input product
    weights: Any


class Steps(NamedTuple):
    """One direction's work, in int64 arrays. Its tokens are in step order."""

    index: np.ndarray  # type: ignore[assignment]  # each token's row of the input products
    sizes: np.ndarray  # step t runs the first sizes[t] rows, and the sizes never grow
    # (2, sizes[0]): the row of the state that each row starts from, and the one where it ends.
    # All are read before any is written. With None, the first rows are updated in place.
    slots: np.ndarray | None = None


def copy_parts(layers: np.ndarray, firsts: np.ndarray, lengths: np.ndarray) -> list[np.ndarray]:
    """Each run of tokens of (layers, tokens, width), in an array of its own."""
    return [layers[:, at : at + n].copy() for at, n in zip(firsts, lengths, strict=True)]


class Backend(ABC):
    """One set of kernels, at one precision, on one device.

    Activations and state are float32 at every precision. Indices are int64, on the host.
    """

    name: str  # unique among backends, such as "cpu/avx2/fp32"
    precision: str
    device: Any  # torch's, or "cpu"
    max_words: int  # encoded at once
    max_rows: int  # sentences stepped together
    max_tokens: int  # whose input products are held at once
    is_exact = False  # whether the weights can be had back from the packed layers
    shares_steps = True  # whether short windows are cheap, so that rows may join between them
    caches_words: bool  # whether looking a word up is cheaper than computing it
    keeps_scratch = True  # whether fresh memory is costly, so that buffers are kept between calls

    def threads(self) -> int:
        """Among how many CPU threads a kernel would divide its work now."""
        return 0

    def max_work(self) -> float:
        """The multiply-adds in a window, which a new caller must wait for."""
        return math.inf

    @abstractmethod
    def place(self, weights: T) -> T:
        """Arrays or tensors, in any nested tuples, as this backend's own kind."""

    @abstractmethod
    def empty(self, *shape: int) -> Array: ...

    @abstractmethod
    def copy_rows(self, to: Array, to_rows: np.ndarray, source: Array, rows: np.ndarray) -> None:
        """`to[to_rows] = source[rows]`, for two matrices."""

    def copy_parts(
        self, layers: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
    ) -> list[np.ndarray]:
        return copy_parts(layers, firsts, lengths)

    def unpack(self, packed: Packed) -> tuple[Any, ...]:
        """The fields of the weights that were packed, if `is_exact`."""
        raise NotImplementedError

    def scratch(self, *shape: int) -> Array:
        """As `empty`, for what is no longer needed when an operation returns."""
        return self.empty(*shape)

    @abstractmethod
    def pack_char_conv(self, conv: CharConvWeights) -> Packed: ...

    @abstractmethod
    def char_conv(self, ids: Array, packed: Packed) -> Array:
        """(words, channels), from int32 ids of shape (words, characters) on the host."""

    @abstractmethod
    def pack_highway(self, layer: HighwayWeights) -> Packed: ...

    @abstractmethod
    def highway(self, x: Array, packed: Packed) -> Array: ...

    @abstractmethod
    def pack_linear(self, layer: LinearWeights) -> Packed: ...

    @abstractmethod
    def linear(self, x: Array, packed: Packed, out: Array, rows: np.ndarray | None) -> None:
        """Write the product to `out[rows]`, or to the first rows of `out`."""

    @abstractmethod
    def pack_lstm(self, *cells: LstmWeights, of_words: bool = False) -> Packed:
        """One cell for each direction. Only the CPU's kernels take a single direction.

        `of_words` says that the inputs are word vectors, so that their products will be reused.
        """

    @abstractmethod
    def lstm(
        self,
        gates: list[Array],
        steps: list[Steps],
        residual: Array | None,
        h: Array,
        c: Array,
        packed: Packed,
        kept: Array | None = None,
    ) -> Array:
        """Step each direction of a layer, and return the outputs, (directions, tokens, width).

        Token i of direction d has the input product `gates[d][steps[d].index[i]]`. If a direction
        has fewer tokens than the other, the rest of its outputs are undefined. `residual` is added
        to the outputs. The state is in h and c, each (directions, rows, size).
        """

    def lstm_from_inputs(
        self,
        x: Array,
        steps: list[Steps],
        residual: Array | None,
        h: Array,
        c: Array,
        packed: Packed,
    ) -> Array:
        """As `lstm`, but token i of direction d has the input `x[d, steps[d].index[i]]`.

        Each index stays below its own length.
        """
        gates = list(self.scratch(len(steps), x.shape[1], packed.inputs[0].width))
        for d, own in enumerate(steps):
            self.linear(x[d, : len(own.index)], packed.inputs[d], gates[d], None)
        return self.lstm(gates, steps, residual, h, c, packed)
