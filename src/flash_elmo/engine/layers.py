"""The layers that the engine calls. A backend makes each from its weights, which it packs once.

Activations and state are float32 at every precision. Indices are int64 arrays on the host,
though a GPU also takes those of `Steps` as tensors that it has already. For training, a layer
also fills `saved` with what its backward kernel needs.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from ..weights import Lexicon


class Steps(NamedTuple):
    """One direction's work in an LSTM layer. Its tokens are in step order."""

    index: Array  # each token's row of the input products
    sizes: np.ndarray  # step t runs the first sizes[t] rows, and the sizes never grow
    # (2, sizes[0]): the row of the state that each row starts from, and the one where it ends.
    # All are read before any is written. With None, the first rows are updated in place.
    slots: Array | None = None


class CharConv(Protocol):
    def __call__(self, ids: np.ndarray, saved: Array | None = None) -> Array:
        """(words, channels), from int32 ids of shape (words, characters)."""


class Highway(Protocol):
    def __call__(self, x: Array, saved: Array | None = None) -> Array: ...


class Linear(Protocol):
    width: int  # of the table that it writes to

    def __call__(self, x: Array, out: Array, rows: np.ndarray | None = None) -> Array:
        """Write the product to `out[rows]`, or to the first rows of `out`, and return `out`."""


class Lstm(Protocol):
    """The directions of one layer."""

    cells: int
    width: int

    @property
    def inputs(self) -> Sequence[Linear]:
        """The layers that make each direction's table of input products."""

    def __call__(
        self,
        gates: list[Array],
        steps: list[Steps],
        residual: Array | None,
        h: Array,
        c: Array,
        saved: Array | None = None,
    ) -> Array:
        """Step each direction, and return the outputs, (directions, tokens, width).

        Token i of direction d has the input product `gates[d][steps[d].index[i]]`. If a direction
        has fewer tokens than the other, the rest of its outputs are undefined. `residual` is added
        to the outputs. The state is in h and c, each (directions, rows, size).
        """

    def from_inputs(
        self, x: Array, steps: list[Steps], residual: Array | None, h: Array, c: Array
    ) -> Array:
        """The same, but token i of direction d has the input `x[d, steps[d].index[i]]`.

        Each index must be less than that direction's number of tokens.
        """


class EncoderLayers(NamedTuple):
    """As `EncoderWeights`, with a layer in place of each layer's weights."""

    conv: CharConv
    highways: Sequence[Highway]
    projection: Linear
    max_characters: int
    lexicon: Lexicon | None
    word_embedding: Array | None


class StackLayers(NamedTuple):
    lstms: Sequence[Lstm]
    skip_connections: bool
