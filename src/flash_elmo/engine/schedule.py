"""Puts tokens in step order, as torch's `PackedSequence` does, so that padding costs nothing."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from .segments import Row


class PackedRows(NamedTuple):
    """One direction's part of a window, whose rows may come from several requests."""

    positions: np.ndarray  # of its tokens in their requests, listed row by row
    order: np.ndarray  # for each token in step order, its index in that list
    batch_sizes: np.ndarray  # how many rows are still running at each step
    slots: np.ndarray  # (2, rows): where each row's state is read and written, longest row first


def pack_rows(rows: list[Row]) -> PackedRows:
    table = np.fromiter(chain.from_iterable(rows), np.int64, 4 * len(rows)).reshape(-1, 4).T
    firsts, lengths, slots = table[0], table[1], table[2:]
    if len(rows) == 1:  # as below, but a lone sentence should not wait for all that
        order = np.arange(rows[0].length, dtype=np.int64)
        return PackedRows(order + rows[0].first, order, np.ones_like(order), slots.copy())
    longest_first, starts = (-lengths).argsort(kind="stable"), lengths.cumsum() - lengths
    batch_sizes, step, row = _steps(lengths[longest_first])
    positions = (firsts - starts).repeat(lengths) + np.arange(len(step))
    order = starts[longest_first][row] + step
    return PackedRows(positions, order, batch_sizes, slots.take(longest_first, axis=1))


def pack_sentences(ends: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The batch sizes of whole sentences, longest first, and the positions that are read.

    Those are (2, tokens): the forward direction's and the backward one's, in step order.
    """
    batch_sizes, step, row = _steps(lengths)
    return batch_sizes, np.stack([(ends - lengths)[row] + step, ends[row] - 1 - step])


def _steps(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The batch sizes, and each token's step and row, in step order."""
    sizes = (-lengths).searchsorted(-np.arange(lengths.max(initial=0))).astype(np.int64)
    step = np.arange(len(sizes)).repeat(sizes)
    return sizes, step, np.arange(len(step)) - (sizes.cumsum() - sizes)[step]
