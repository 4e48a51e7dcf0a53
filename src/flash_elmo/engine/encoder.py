"""From character ids to word vectors."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import threads
from ..arrays import Array, concatenate, take
from .cache import RowCache
from .layers import EncoderLayers
from .sentences import row_keys

if TYPE_CHECKING:
    from ..backends.base import KernelBackend


class Encoder(ABC):
    needs_grad = False  # whether its vectors do
    caches: Sequence[RowCache] = ()

    @abstractmethod
    def __call__(self, words: np.ndarray) -> Array:
        """(words, width), from int32 ids of shape (words, characters)."""


class KernelEncoder(Encoder):
    def __init__(
        self, backend: "KernelBackend", layers: EncoderLayers, cache_bytes: float = 0
    ) -> None:
        self._backend, self.layers = backend, layers
        self._lock = threads.ReentrantLock()
        width, key_bytes = layers.projection.width, 4 * layers.max_characters
        self.cache = RowCache(backend, cache_bytes, width, key_bytes)
        self.caches = [self.cache]

    def __call__(self, words: np.ndarray) -> Array:
        out = self._backend.empty(len(words), self.layers.projection.width)
        places = np.arange(len(words), dtype=np.int64)
        # A signal's handler may call the model while this thread is using the cache.
        if len(words) > self.cache.capacity or self._lock.is_mine():
            self._encode(words, out, places)
            return out
        table = self.cache.table
        with self._lock:
            rows = self.cache.fetch(
                row_keys(words), lambda which, rows: self._encode(words[which], table, rows)
            )
            self._backend.copy_rows(out, places, table, rows)
        return out

    def _encode(self, words: np.ndarray, out: Array, rows: np.ndarray) -> None:
        conv, highways, projection, characters, _, word_embedding = self.layers
        for start in range(0, len(words), self._backend.max_words):
            some = slice(start, start + self._backend.max_words)
            x = conv(np.ascontiguousarray(words[some, :characters]))
            for highway in highways:
                x = highway(x)
            if word_embedding is not None:
                whole_words = take(word_embedding, words[some, -1].astype(np.int64), axis=0)
                x = concatenate([whole_words, x], axis=1)
            projection(x, out, rows[some])
