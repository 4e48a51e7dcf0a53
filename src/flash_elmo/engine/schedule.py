"""The order in which the LSTM visits tokens, so that padding costs nothing."""

from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """All the steps of some sentences."""

    sizes: np.ndarray  # how many sentences are still running at each step
    places: np.ndarray  # (2, tokens): the token that each direction reads, in step order


class Lane(NamedTuple):
    """One direction's part of a window, whose rows may come from several calls."""

    places: np.ndarray  # of its tokens, listed row by row
    order: np.ndarray  # for each token in step order, its place in that list
    sizes: np.ndarray
    slots: np.ndarray  # (2, rows): where each row's state is read and written, longest row first


def whole(ends: np.ndarray, lengths: np.ndarray) -> Window:
    """The sentences come longest first."""
    sizes, step, row = _steps(lengths)
    return Window(sizes, np.stack([(ends - lengths)[row] + step, ends[row] - 1 - step]))


def lane(pieces: list[tuple[int, int, int, int]]) -> Lane:
    """From what `Walk.advance` returns."""
    table = np.array(pieces, np.int64).reshape(-1, 4).T
    if len(pieces) == 1:  # as below, but a lone sentence should not wait for all that
        order = np.arange(pieces[0][1], dtype=np.int64)
        return Lane(order + pieces[0][0], order, np.ones_like(order), table[2:].copy())
    firsts, lengths = table[:2]
    longest_first, starts = (-lengths).argsort(kind="stable"), lengths.cumsum() - lengths
    sizes, step, row = _steps(lengths[longest_first])
    places = (firsts - starts).repeat(lengths) + np.arange(len(step))
    return Lane(places, starts[longest_first][row] + step, sizes, table[2:].take(longest_first, 1))


def _steps(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step's number of rows, and each token's step and row, in step order."""
    sizes = (-lengths).searchsorted(-np.arange(lengths.max(initial=0))).astype(np.int64)
    step = np.arange(len(sizes)).repeat(sizes)
    return sizes, step, np.arange(len(step)) - (sizes.cumsum() - sizes)[step]
