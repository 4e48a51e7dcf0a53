"""The steps that one direction must take through some sentences, and where their states are.

From one start, sentences that begin alike have the same states until they part. So the steps form
a prefix tree, whose unbranched segments are the rows of the LSTM's batch.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np


@dataclass(slots=True, eq=False)
class Segment:
    first: int  # the position of the next token to read, among the sentences end to end
    length: int  # how many are still to be read
    height: int  # the steps from here to the end of the longest sentence that comes this way
    children: tuple["Segment", ...] = ()
    slot: int = 0  # the row of the state table from which it goes on


class Row(NamedTuple):
    """The part of a segment that runs in one window."""

    first: int
    length: int
    read_slot: int
    write_slot: int


_HEIGHT = attrgetter("height")  # the longest go first, so that few rows are left at the end


def one_for_each(lengths: np.ndarray) -> list[Segment]:
    """One segment for each sentence."""
    firsts = (lengths.cumsum() - lengths).tolist()
    return [Segment(first, n, n) for first, n in zip(firsts, lengths.tolist(), strict=True)]


def prefix_tree(tokens: np.ndarray, lengths: np.ndarray) -> tuple[list[Segment], np.ndarray]:
    """The roots, and for each token the position of the one whose step also serves for it."""
    words, served_by = tokens.tolist(), np.arange(len(tokens))
    spelled, sizes = tokens.astype(np.int32).tobytes(), lengths.tolist()
    firsts = (lengths.cumsum() - lengths).tolist()
    # Sorted, each sentence shares the most with the one before. Bytes are quick to compare.
    keys = [spelled[4 * first : 4 * (first + n)] for first, n in zip(firsts, sizes, strict=True)]
    roots: list[Segment] = []
    path: list[Segment] = []  # the previous sentence's segments
    depths: list[int] = []  # and the step at which each of those starts
    previous = previous_size = 0
    for i in sorted(range(len(keys)), key=keys.__getitem__):
        first, size, shared = firsts[i], sizes[i], 0
        while shared < previous_size and words[previous + shared] == words[first + shared]:
            shared += 1
        while path and depths[-1] >= shared:
            del path[-1], depths[-1]
        if shared:
            served_by[first : first + shared] = served_by[previous : previous + shared]
        if size > shared:
            rest = Segment(first + shared, size - shared, size - shared)
            if path:
                _branch(path[-1], shared - depths[-1], rest)
            else:
                roots.append(rest)
            for ancestor, depth in zip(path, depths, strict=True):
                ancestor.height = max(ancestor.height, size - depth)
            path.append(rest)
            depths.append(shared)
        previous, previous_size = first, size
    return roots, served_by


def _branch(parent: Segment, steps: int, child: Segment) -> None:
    """Let `child` go on from this many steps into `parent`."""
    if steps < parent.length:
        tail = Segment(
            parent.first + steps, parent.length - steps, parent.height - steps, parent.children
        )
        parent.length, parent.children = steps, (tail,)
    parent.children += (child,)


class Slots:
    """Hands out the rows of one direction's state table."""

    def __init__(self) -> None:
        self.count = 0
        self.free: list[int] = []

    def take(self, rows: int = 1) -> int:
        """The first of this many successive rows."""
        if rows == 1 and self.free:
            return self.free.pop()
        self.count += rows
        return self.count - rows


class SegmentQueue:
    """The segments whose parents have finished.

    A segment that is the only one to go on from its slot updates that slot in place.
    """

    def __init__(self, roots: Iterable[Segment], slots: Slots) -> None:
        self._slots = slots
        self._waiting = sorted((root for root in roots if root.length), key=_HEIGHT)
        self._running: list[Segment] = []
        self._readers: dict[int, int] = {}  # how many segments go on from each slot
        for root in self._waiting:
            self._readers[root.slot] = self._readers.get(root.slot, 0) + 1

    def __bool__(self) -> bool:
        return bool(self._running or self._waiting)

    def next_segments(self, most: int) -> list[Segment]:
        """A segment that has begun keeps its turn, so that few hold a slot."""
        if (room := most - len(self._running)) > 0:
            self._running += self._waiting[: -room - 1 : -1]
            del self._waiting[-room:]
        return self._running[:most]

    def advance(self, segments: list[Segment], steps: int) -> list[Row]:
        """Take up to this many steps off each segment."""
        rows = []
        for segment in segments:
            read_slot, length = segment.slot, min(segment.length, steps)
            if self._readers[read_slot] > 1:
                self._readers[read_slot] -= 1
                segment.slot = self._slots.take()
                self._readers[segment.slot] = 1
            rows.append(Row(segment.first, length, read_slot, segment.slot))
            segment.first += length
            segment.length -= length
        return rows

    def retire(self) -> None:
        """After a window, let the children of the segments that have ended take their place."""
        for segment in self._running:
            if segment.length:
                continue
            self._readers[segment.slot] = len(segment.children)
            for child in segment.children:
                child.slot = segment.slot
                insort(self._waiting, child, key=_HEIGHT)
            if not segment.children:
                self._slots.free.append(segment.slot)
                del self._readers[segment.slot]
        self._running = [segment for segment in self._running if segment.length]

    def abandon(self) -> None:
        self._slots.free += self._readers
        self._waiting, self._running, self._readers = [], [], {}
