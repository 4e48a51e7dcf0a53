"""Rows that depend on a word alone, kept from call to call."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from ..backends.base import Backend

_BOOKKEEPING_BYTES = 320  # of Python objects for each row
_MAX_ROWS = 1 << 16


class RowCache:
    """A table within `budget` bytes, whose least recently used rows give way."""

    def __init__(self, backend: Backend, budget: float, width: int, key_bytes: int) -> None:
        fitting = int(budget // (4 * width + key_bytes + _BOOKKEEPING_BYTES))
        self.capacity = min(fitting, _MAX_ROWS) if backend.caches_words else 0
        self.table = backend.empty(self.capacity, width)
        self._rows: dict[bytes, int] = {}
        self._keys: OrderedDict[int, bytes] = OrderedDict.fromkeys(range(self.capacity), b"")

    def fetch(
        self, keys: list[bytes], fill: Callable[[list[int], np.ndarray], object]
    ) -> np.ndarray:
        """The table's row for each of at most `capacity` keys.

        `fill(which, rows)` must write the values of the keys at `which` into those rows. A key is
        recorded only after that, so an interrupted call leaves no wrong row behind.
        """
        missing = {}
        for i, key in enumerate(keys):
            if key in self._rows:
                self._keys.move_to_end(self._rows[key])
            else:
                missing[key] = i
        if missing:
            freed = [row for _, row in zip(missing, self._keys, strict=False)]
            for row in freed:
                self._rows.pop(self._keys[row], None)
                self._keys[row] = b""
            fill(list(missing.values()), np.array(freed, np.int64))
            for key, row in zip(missing, freed, strict=True):
                self._keys[row] = key
                self._keys.move_to_end(row)
                self._rows[key] = row
        return np.array([self._rows[key] for key in keys], np.int64)

    def clear(self) -> None:
        self._rows.clear()
        self._keys = OrderedDict.fromkeys(range(self.capacity), b"")
