"""One call's sentences on their way through the LSTM layers, and the array that receives them."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, State, to_numpy
from .plan import Part, Plan
from .selection import Selection
from .sentences import Sentences, row_keys
from .uploads import Upload, uploaded, with_words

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
        self.first_slot = 0  # where its own slots begin in the running batch's table of states
        self.windows, self.windows_begun = plan.windows, 0
        # Beside other requests it runs a window in pieces. These are each direction's rows of the
        # last window begun that have still to run.
        self.unfinished: list[list[list[int]]] = [[], []]
        self._backend, self._layers = backend, selection.layers or range(1 + self.depth)
        self._keys: list[bytes] = []
        # For each direction, its words' rows in the cache, and the cache's evictions at that time.
        self.cached_rows, self.cached_at = dict[int, np.ndarray](), [-1, -1]
        # Each token or sentence has two rows of each layer, one from each direction.
        self._write = backend.add_rows if selection.pooled else backend.copy_rows
        # If it is pooled, the row of the sums for each of a `Part`'s targets.
        self._sum_rows: np.ndarray | None = None
        # The lowest layer is each token's word vector twice.
        self._lowest = Part(
            [], np.arange(2 * len(self.words), dtype=np.int64), self.words.repeat(2)
        )
        if selection.pooled:
            self._sum_rows = (2 * selection.sums_for(sentences)[:, None] + np.arange(2)).ravel()
            self._count = len(sentences.lengths)
            self._out = backend.zero_sums(len(self._layers), 2 * self._count + 2, vectors.shape[1])
        else:
            self._count = len(self.words)
            shape, room = (len(self._layers), 2 * self._count, vectors.shape[1]), selection.room
            self._out = (
                backend.empty(*shape) if room is None else room[: math.prod(shape)].reshape(shape)
            )

    @property
    def is_between_windows(self) -> bool:
        return not any(self.unfinished)

    @property
    def done(self) -> bool:
        return self.windows_begun == len(self.windows) and self.is_between_windows

    def keys(self) -> list[bytes]:
        """Each word's key in the cache of input products, which is the bytes of its vector."""
        self._keys = self._keys or row_keys(to_numpy(self.vectors))
        return self._keys

    def result(self) -> Array:
        """As `Selection` describes it."""
        layers, rows, width = self._out.shape
        return self._out.reshape(layers, rows // 2, 2 * width)[:, : self._count]

    def upload_indices(self, upload: Upload) -> None:
        """Put every window's indices on a GPU. The request must then run alone."""
        windows = [
            with_words(window, self.words, len(self.vectors))._replace(
                parts=list(map(self._for_output, window.parts))
            )
            for window in self.windows
        ]
        self._lowest, self.windows = uploaded(upload, self._for_output(self._lowest), windows)
        self._sum_rows = None  # The targets are rows of the sums already.

    def begin(self) -> None:
        if self._layers[0] == 0:
            _, targets, sources = self._for_output(self._lowest)
            self._write(self._out[0], targets, self.vectors, sources)

    def receive(self, part: Part, outputs: list[Array]) -> None:
        """Take its rows of each LSTM layer's outputs for one window."""
        _, targets, sources = self._for_output(part)
        for i, layer in enumerate(self._layers):
            if layer:
                self._write(self._out[i], targets, outputs[layer - 1], sources)

    def _for_output(self, part: Part) -> Part:
        if self._sum_rows is None:
            return part
        return part._replace(targets=self._sum_rows[part.targets])
