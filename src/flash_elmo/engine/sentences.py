"""A batch with no padding and no repeats."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from ..arrays import Array, take
from ..characters import END, MARKS, START, Speller, TokenLists


class Sentences(NamedTuple):
    tokens: np.ndarray  # each token's row among the words, the sentences end to end
    lengths: np.ndarray

    @staticmethod
    def in_order(lengths: Iterable[int]) -> "Sentences":
        """Sentences in which each token has a row of its own."""
        counts = np.fromiter(lengths, np.int64)
        return Sentences(np.arange(counts.sum()), counts)

    def marked(self) -> "Sentences":
        """With <S> before each sentence and </S> after it."""
        ends = self.lengths.cumsum()
        places = np.stack([ends - self.lengths, ends], axis=1).ravel()
        marks = np.tile([START, END], len(ends))
        return Sentences(np.insert(self.tokens, places, marks), self.lengths + 2)

    def unmarked(self, layers: Array) -> Array:
        """The part of `marked()`'s layers that belongs to these sentences' own tokens."""
        marks_before = np.repeat(2 * np.arange(len(self.lengths)) + 1, self.lengths)
        places = np.arange(len(self.tokens)) + marks_before
        return take(layers, places, axis=1)


def from_tokens(batch: TokenLists, spell: Speller) -> tuple[np.ndarray, Sentences]:
    """The distinct words' character ids, and the sentences in terms of them."""
    rows: dict[str, int] = defaultdict(count(len(MARKS)).__next__)
    tokens = np.fromiter(map(rows.__getitem__, chain.from_iterable(batch)), np.int64)
    lengths = np.fromiter(map(len, batch), np.int64)
    return spell([*MARKS, *rows]), Sentences(tokens, lengths)


def runs(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of these lengths laid end to end, each item's run and its place in that run."""
    run = np.arange(len(lengths), dtype=np.int64).repeat(lengths)
    return run, np.arange(len(run)) - (lengths.cumsum() - lengths)[run]


def row_keys(rows: np.ndarray) -> list[bytes]:
    rows = np.ascontiguousarray(rows)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()
