"""The steps that one direction must take through some sentences, and where their states are.

From one start, sentences that begin alike have the same states until they part. So the steps form
a tree, whose unbranched stretches are the rows of the LSTM's batch.
"""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np


@dataclass(slots=True, eq=False)
class Stretch:
    first: int  # the place of the next token to read, among the sentences end to end
    left: int  # how many there are to read
    height: int  # the steps from here to the end of the longest sentence that comes this way
    children: tuple["Stretch", ...] = ()
    slot: int = 0  # the row of the state table from which it goes on


_HEIGHT = attrgetter("height")  # the longest go first, so that few rows are left at the end


def separate(lengths: np.ndarray) -> list[Stretch]:
    """One stretch for each sentence."""
    firsts = (lengths.cumsum() - lengths).tolist()
    return [Stretch(first, n, n) for first, n in zip(firsts, lengths.tolist(), strict=True)]


def tree(tokens: np.ndarray, lengths: np.ndarray) -> tuple[list[Stretch], np.ndarray]:
    """The roots, and for each token the place of the one whose step stands for its own."""
    words, stand_ins = tokens.tolist(), np.arange(len(tokens))
    spelled, sizes = tokens.astype(np.int32).tobytes(), lengths.tolist()
    firsts = (lengths.cumsum() - lengths).tolist()
    # Sorted, each sentence shares the most with the one before. Bytes are quick to compare.
    keys = [spelled[4 * first : 4 * (first + n)] for first, n in zip(firsts, sizes, strict=True)]
    roots: list[Stretch] = []
    path: list[tuple[Stretch, int]] = []  # the last sentence's stretches, and where each starts
    last = last_size = 0
    for i in sorted(range(len(keys)), key=keys.__getitem__):
        first, size, shared = firsts[i], sizes[i], 0
        while shared < last_size and words[last + shared] == words[first + shared]:
            shared += 1
        while path and path[-1][1] >= shared:
            path.pop()
        if shared:
            stand_ins[first : first + shared] = stand_ins[last : last + shared]
        if size > shared:
            own = Stretch(first + shared, size - shared, size - shared)
            if path:
                _branch(path[-1][0], shared - path[-1][1], own)
            else:
                roots.append(own)
            for stretch, depth in path:
                stretch.height = max(stretch.height, size - depth)
            path.append((own, shared))
        last, last_size = first, size
    return roots, stand_ins


def _branch(stretch: Stretch, steps: int, child: Stretch) -> None:
    if steps < stretch.left:
        rest = stretch.first + steps, stretch.left - steps, stretch.height - steps
        stretch.left, stretch.children = steps, (Stretch(*rest, stretch.children),)
    stretch.children += (child,)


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


class Walk:
    """A stretch that is the only one to go on from its slot updates that slot in place."""

    def __init__(self, roots: Iterable[Stretch], slots: Slots) -> None:
        self._slots = slots
        self._ready = sorted((root for root in roots if root.left), key=_HEIGHT)
        self._running: list[Stretch] = []
        self._readers: dict[int, int] = {}
        for root in self._ready:
            self._readers[root.slot] = self._readers.get(root.slot, 0) + 1

    def __bool__(self) -> bool:
        return bool(self._running or self._ready)

    def rows(self, most: int) -> list[Stretch]:
        """Those to run next. A stretch that has begun keeps its turn, so that few hold a slot."""
        if (room := most - len(self._running)) > 0:
            self._running += self._ready[: -room - 1 : -1]
            del self._ready[-room:]
        return self._running[:most]

    def advance(self, rows: list[Stretch], steps: int) -> list[tuple[int, int, int, int]]:
        """Each row's first token, its number of tokens, and the slots that it reads and writes."""
        pieces = []
        for row in rows:
            source, count = row.slot, row.left if row.left < steps else steps
            if self._readers[source] > 1:
                self._readers[source] -= 1
                row.slot = self._slots.take()
                self._readers[row.slot] = 1
            pieces.append((row.first, count, source, row.slot))
            row.first, row.left = row.first + count, row.left - count
        return pieces

    def retire(self) -> None:
        """After a window, let the children of the stretches that have ended take their place."""
        for row in self._running:
            if row.left:
                continue
            self._readers[row.slot] = len(row.children)
            for child in row.children:
                child.slot = row.slot
                insort(self._ready, child, key=_HEIGHT)
            if not row.children:
                self._slots.free.append(row.slot)
                del self._readers[row.slot]
        self._running = [row for row in self._running if row.left]

    def abandon(self) -> None:
        self._slots.free += self._readers
        self._ready, self._running, self._readers = [], [], {}
