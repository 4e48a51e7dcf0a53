"""Rows that depend on a word alone, kept from call to call."""

from collections.abc import Callable
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from ..backends.base import KernelBackend


_BOOKKEEPING_BYTES = 320  # what a row's entries in the dictionaries take
_MAX_ROWS = 1 << 16
_FREED_AT_ONCE = 1 / 32  # Evicting this share of the rows makes the search for the oldest rare.


class RowCache:
    """A table within `budget` bytes, whose least recently used rows give way."""

    def __init__(self, backend: "KernelBackend", budget: float, width: int, key_bytes: int) -> None:
        self._row_bytes = 4 * width + key_bytes + _BOOKKEEPING_BYTES
        fitting = int(budget // self._row_bytes)
        self.capacity = min(fitting, _MAX_ROWS) if backend.caches_words else 0
        self.table = backend.empty(self.capacity, width)
        self.evictions = 0  # While this stays the same, every key keeps its row.
        self.clear()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def used_bytes(self) -> int:
        return len(self) * self._row_bytes

    def clear(self) -> None:
        self.evictions += 1
        self._rows: dict[bytes, int] = {}
        self._keys: dict[int, bytes] = {}
        self.hits = self.misses = 0
        self._free = list(range(self.capacity))[::-1]
        self._last_used, self._time = np.zeros(self.capacity, np.int64), 0

    def fetch(
        self, keys: list[bytes], fill: Callable[[list[int], np.ndarray], object]
    ) -> np.ndarray:
        """The table's row for each key, of which at most `capacity` may differ.

        `fill(which, rows)` must write the values of the keys at `which` into those rows. A key is
        recorded only after that, so an interrupted call leaves no wrong row behind.
        """
        self._time += 1
        found = list(map(self._rows.get, keys, repeat(-1)))
        rows = np.array(found, np.int64)
        if misses := found.count(-1):
            self._last_used[rows[rows >= 0]] = self._time
            absent = (rows < 0).nonzero()[0].tolist()
            absent_keys = list(map(keys.__getitem__, absent))
            missing = dict(zip(absent_keys, absent, strict=True))
            taken = self._take(len(missing))
            fill(list(missing.values()), np.array(taken, np.int64))
            self._keys.update(zip(taken, missing, strict=True))
            self._rows.update(zip(missing, taken, strict=True))
            rows[absent] = list(map(self._rows.__getitem__, absent_keys))
        self.hits, self.misses = self.hits + len(keys) - misses, self.misses + misses
        self._last_used[rows] = self._time
        return rows

    def _take(self, count: int) -> list[int]:
        if len(self._free) < count:
            self.evictions += 1
            self._last_used[self._free] = 0
            oldest = self._last_used.argsort(kind="stable")
            oldest = oldest[: count + int(self.capacity * _FREED_AT_ONCE)]
            freed = oldest[self._last_used[oldest] < self._time].tolist()
            for row in freed:
                self._rows.pop(self._keys.get(row, b""), None)
                self._keys.pop(row, None)
            self._free = freed
        taken = self._free[-count:]
        del self._free[-count:]
        return taken
