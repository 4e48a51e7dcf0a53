"""One call's sentences on their way through the LSTM layers, and the array that receives them."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array, to_numpy
from .segments import SegmentQueue, Slots, one_for_each, prefix_tree
from .sentences import Sentences, row_keys

if TYPE_CHECKING:
    from ..backends.base import KernelBackend


class _Copies(NamedTuple):
    """Rows of a layer that no step fills, because another sentence's step gives the same."""

    to: np.ndarray
    source: np.ndarray


class Request:
    """Each pair holds the forward direction's, then the backward one's.

    Going backward, a token's position counts from the end of the last sentence.
    """

    def __init__(
        self, backend: "KernelBackend", vectors: Array, sentences: Sentences, depth: int
    ) -> None:
        """`vectors` has a row for each word, and need not be filled until `begin`."""
        self.vectors, self.depth = vectors, depth
        self._backend, self._lengths = backend, (sentences.lengths, sentences.lengths[::-1])
        tokens, width = sentences.tokens, vectors.shape[1]
        self.words = tokens, tokens[::-1]  # at each position
        # Each layer has two rows for each token, one from each direction.
        self._out = backend.empty(1 + depth, 2 * len(tokens), width)
        self._out_rows = np.arange(2 * len(tokens), dtype=np.int64)
        self.targets = self._out_rows[::2], self._out_rows[::-2]  # the row for each position
        self.queues: list[SegmentQueue] = []
        self._copies: list[_Copies] = []
        self._keys: list[bytes] = []

    @property
    def done(self) -> bool:
        return not any(self.queues)

    def keys(self) -> list[bytes]:
        """Of its words, for the cache of input products."""
        self._keys = self._keys or row_keys(to_numpy(self.vectors))
        return self._keys

    def layers(self) -> Array:
        """(1 + depth, tokens, 2 * width)."""
        return self._out.reshape(1 + self.depth, len(self.words[0]), 2 * self._out.shape[2])

    def begin(self, slots: tuple[Slots, Slots], first_slots: list[int], state_rows: int) -> None:
        """Fill the lowest layer, and plan the steps from a state that starts at these slots."""
        self._backend.copy_rows(self._out[0], self._out_rows, self.vectors, self.words[0].repeat(2))
        starts_alike = state_rows == 1 and len(self._lengths[0]) > 1
        for d, lengths in enumerate(self._lengths):
            if starts_alike and self._backend.shares_steps:
                roots, served_by = prefix_tree(self.words[d], lengths)
                (skipped,) = (served_by != np.arange(len(served_by))).nonzero()
                targets = self.targets[d]
                self._copies.append(_Copies(targets[skipped], targets[served_by[skipped]]))
            else:
                roots = one_for_each(lengths)[:: -1 if d else 1]
            for sentence, root in enumerate(roots):
                root.slot = first_slots[d] + (sentence if state_rows > 1 else 0)
            self.queues.append(SegmentQueue(roots, slots[d]))

    def receive(self, targets: np.ndarray, outputs: list[Array], sources: np.ndarray) -> None:
        """Take its rows of each layer's outputs for one window."""
        for queue in self.queues:
            queue.retire()
        copies = self._copies if self.done else []
        for depth in range(self.depth):
            layer = self._out[1 + depth]
            self._backend.copy_rows(layer, targets, outputs[depth], sources)
            for to, source in copies:
                self._backend.copy_rows(layer, to, layer, source)
