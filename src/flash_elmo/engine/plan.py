"""Every window of a batch, with all its indices, worked out before the first one runs."""

import functools
from typing import NamedTuple

import numpy as np

from ..arrays import Array, take
from ..characters import MARKS
from .layers import Steps
from .schedule import Limits, PackedRows, pack_rows, schedule
from .segments import Segments, one_for_each, prefix_tree
from .sentences import Sentences, runs

_REMEMBERED_TOKENS = 256  # Planning a batch as small as this takes as long as running it.


class Part(NamedTuple):
    """One request's tokens in a window."""

    positions: list[np.ndarray]  # those that each direction reads, row by row
    # A token's layer is two rows, 2 * position + direction. These are the ones that the window
    # fills, and for each the row of the window's outputs, which are (2 * tokens, width).
    targets: Array
    sources: Array


class Words(NamedTuple):
    """What one direction's first layer reads in a window."""

    distinct: Array | None  # rows of the request's vectors, or None for all of them
    index: Array  # each token's place among those, in step order

    @staticmethod
    def of(read: np.ndarray, tokens: int, vocabulary: int) -> "Words":
        """For a window that reads these words, of a request with so many tokens and words."""
        if len(read) == tokens and vocabulary <= tokens + len(MARKS):
            return Words(None, read)
        return Words(*np.unique(read, return_inverse=True))

    def chosen_from(self, vectors: Array) -> Array:
        return vectors if self.distinct is None else take(vectors, self.distinct, axis=0)


class Window(NamedTuple):
    """Some successive steps. Each list but `parts` has an entry for each direction."""

    steps: list[Steps]  # for inputs that are in step order already
    orders: list[np.ndarray]  # what puts the parts' positions, end to end, in step order
    parts: list[Part]  # one for each request
    words: list[Words] | None = None  # only once the indices are on a GPU

    @staticmethod
    def of(packed: list[PackedRows], parts: list[Part]) -> "Window":
        steps, orders = [], []
        for _, places, batch_sizes, slots in packed:
            steps.append(Steps(np.arange(len(places), dtype=np.int64), batch_sizes, slots))
            orders.append(np.empty_like(places))
            orders[-1][places] = steps[-1].index
        return Window(steps, orders, parts)


class _Served(NamedTuple):
    """The positions that get the outputs of each position's step, which include itself."""

    positions: np.ndarray  # grouped by the position that serves them
    firsts: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(served_by: np.ndarray) -> "_Served":
        counts = np.bincount(served_by, minlength=len(served_by))
        return _Served(served_by.argsort(kind="stable"), counts.cumsum() - counts, counts)


class Plan:
    """It never changes. `rows` has each direction's, and `slots` is how many states they use."""

    def __init__(self, segments: list[Segments], limits: Limits) -> None:
        self._served = [None if x.served_by is None else _Served.of(x.served_by) for x in segments]
        self.rows = [schedule(own, limits, backward=d == 1) for d, own in enumerate(segments)]
        self.shares_steps = self._served[0] is not None
        self.slots = len(segments[0].first)
        if self.shares_steps:
            self.slots = 1 + max(int(rows.write_slot.max(initial=0)) for rows in self.rows)
        count = 1 + max(int(rows.window.max(initial=-1)) for rows in self.rows)
        sides = (pack_rows(rows, count, backward=d == 1) for d, rows in enumerate(self.rows))
        self.windows = [
            Window.of(both, [self.part(both, [slice(None)] * 2)])
            for both in map(list, zip(*sides, strict=True))
        ]

    def rows_of(self, window: int) -> list[list[list[int]]]:
        """Each direction's rows in that window, each as a list of the fields of `Rows`."""
        spans = [slice(*rows.window.searchsorted([window, window + 1])) for rows in self.rows]
        return [
            np.array([field[span] for field in rows]).T.tolist()
            for rows, span in zip(self.rows, spans, strict=True)
        ]

    def part(self, packed: list[PackedRows], spans: list[slice]) -> Part:
        """Its part of a window, in which it has these spans of each direction's positions."""
        tokens = max(len(own.positions) for own in packed)
        read, targets, sources = [], [], []
        for d, (own, span, served) in enumerate(zip(packed, spans, self._served, strict=True)):
            positions, places = own.positions[span], own.places[span]
            read.append(positions)
            if served:
                step, copy = runs(served.counts[positions])
                positions = served.positions[served.firsts[positions][step] + copy]
                places = places[step]
            targets.append(2 * positions + d)
            sources.append(places + d * tokens)
        return Part(read, np.concatenate(targets), np.concatenate(sources))


def plan_for(sentences: Sentences, limits: Limits, shares_steps: bool) -> Plan:
    """Steps can be shared only if every sentence starts from the same state."""
    if shares_steps and len(sentences.lengths) > 1 and len(sentences.tokens):
        return Plan([prefix_tree(sentences, backward) for backward in (False, True)], limits)
    is_small = max(len(sentences.tokens), len(sentences.lengths)) <= _REMEMBERED_TOKENS
    make = _remembered_plan if is_small else _unshared_plan
    return make(tuple(sentences.lengths.tolist()), limits)


def _unshared_plan(lengths: tuple[int, ...], limits: Limits) -> Plan:
    sizes = np.array(lengths, np.int64)
    return Plan([one_for_each(sizes, backward) for backward in (False, True)], limits)


_remembered_plan = functools.lru_cache(maxsize=256)(_unshared_plan)
