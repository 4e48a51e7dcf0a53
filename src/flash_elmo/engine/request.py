"""One call's sentences on their way through the LSTM layers, and the array that receives them."""

from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, State, to_numpy
from .plan import Part, Plan
from .selection import Selection
from .sentences import Sentences, row_keys

if TYPE_CHECKING:
    from ..backends.base import KernelBackend


class Request:
    def __init__(
        self,
        backend: "KernelBackend",
        vectors: Array,
        sentences: Sentences,
        start: State,
        plan: Plan,
        selection: Selection,
    ) -> None:
        """`vectors` has a row for each word, and need not be filled until `begin`."""
        self.vectors, self.words, self.start, self.plan = vectors, sentences.tokens, start, plan
        self.depth = len(start[0])
        self.first_slot = 0  # of those that it has in the running batch's states
        self.windows_begun = 0
        # Beside other requests it runs a window in pieces. These are each direction's rows of the
        # last window begun that have still to run.
        self.unfinished: list[list[list[int]]] = [[], []]
        self._backend, self._layers = backend, selection.layers or range(1 + self.depth)
        self._keys: list[bytes] = []
        # Each token or sentence has two rows of each layer, one from each direction.
        self._sum_rows: np.ndarray | None = None
        if selection.pooled:
            self._sum_rows = (2 * selection.sums_for(sentences)[:, None] + np.arange(2)).ravel()
            self._count = len(sentences.lengths)
            self._out = backend.zero_sums(len(self._layers), 2 * self._count + 2, vectors.shape[1])
        else:
            self._count = len(self.words)
            self._out = backend.empty(len(self._layers), 2 * self._count, vectors.shape[1])

    @property
    def is_between_windows(self) -> bool:
        return not any(self.unfinished)

    @property
    def done(self) -> bool:
        return self.windows_begun == len(self.plan.windows) and self.is_between_windows

    def keys(self) -> list[bytes]:
        """Of its words, for the cache of input products."""
        self._keys = self._keys or row_keys(to_numpy(self.vectors))
        return self._keys

    def result(self) -> Array:
        """As `Selection` describes it."""
        layers, rows, width = self._out.shape
        return self._out.reshape(layers, rows // 2, 2 * width)[:, : self._count]

    def begin(self) -> None:
        """Fill the lowest layer, which is each token's word vector twice."""
        if self._layers[0] == 0:
            self._write(0, np.arange(2 * len(self.words)), self.vectors, self.words.repeat(2))

    def receive(self, part: Part, outputs: list[Array]) -> None:
        """Take its rows of each LSTM layer's outputs for one window."""
        for i, layer in enumerate(self._layers):
            if layer:
                self._write(i, part.targets, outputs[layer - 1], part.sources)

    def _write(self, i: int, targets: np.ndarray, source: Array, rows: np.ndarray) -> None:
        if self._sum_rows is None:
            self._backend.copy_rows(self._out[i], targets, source, rows)
        else:
            self._backend.add_rows(self._out[i], self._sum_rows[targets], source, rows)
