"""The order in which the LSTM visits tokens, so that padding costs nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """Some successive steps of a group of sentences."""

    sizes: np.ndarray  # how many sentences are still running at each step
    places: np.ndarray  # (2, tokens): the token that each direction reads, in step order


def groups(lengths: np.ndarray, max_rows: int) -> list[np.ndarray]:
    """The sentences that are not empty, longest first, in groups of nearly equal size."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    return np.array_split(order, -(-len(order) // max_rows)) if len(order) else []


def whole(ends: np.ndarray, lengths: np.ndarray) -> Window:
    """All the steps of these sentences, which come longest first."""
    sizes = np.searchsorted(-lengths, -np.arange(lengths.max(initial=0))).astype(np.int64)
    step = np.repeat(np.arange(len(sizes)), sizes)
    row = np.arange(len(step)) - (sizes.cumsum() - sizes)[step]
    return Window(sizes, np.stack([(ends - lengths)[row] + step, ends[row] - 1 - step]))


def windows(ends: np.ndarray, lengths: np.ndarray, max_tokens: int) -> Iterator[Window]:
    """Cut one group's steps into windows of at most `max_tokens` tokens, or else of one step."""
    sizes, places = whole(ends, lengths)
    before = np.concatenate([[0], sizes.cumsum()])
    first = 0
    while first < len(sizes):
        fitting = int(np.searchsorted(before, before[first] + max_tokens, side="right")) - 1
        last = max(fitting, first + 1)
        yield Window(sizes[first:last], places[:, before[first] : before[last]])
        first = last
