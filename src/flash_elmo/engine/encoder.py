"""From character ids to word vectors."""

from typing import Protocol

import numpy as np

from .. import ops, threads
from ..arrays import Array, concatenate, take
from ..backends.base import Backend
from ..weights import EncoderWeights
from .cache import RowCache
from .sentences import row_keys


class Encoder(Protocol):
    needs_grad: bool  # whether its vectors do

    def __call__(self, words: np.ndarray) -> Array:
        """(words, width), from int32 ids of shape (words, characters)."""


class KernelEncoder:
    needs_grad = False

    def __init__(self, backend: Backend, weights: EncoderWeights, cache_bytes: float = 0) -> None:
        self._backend = backend
        self._conv = ops.CharConv(backend, weights.conv)
        self._highways = [ops.Highway(backend, layer) for layer in weights.highways]
        self._projection = ops.Linear(backend, weights.projection)
        self._characters, self._lexicon = weights.max_characters, weights.lexicon
        self._word_embedding = backend.place(weights.word_embedding)
        self._lock = threads.Lock()
        self.cache = RowCache(
            backend, cache_bytes, self._projection.width, key_bytes=4 * weights.max_characters
        )

    def __call__(self, words: np.ndarray) -> Array:
        out = self._backend.empty(len(words), self._projection.width)
        places = np.arange(len(words), dtype=np.int64)
        if len(words) > self.cache.capacity:
            self._encode(words, out, places)
            return out
        table = self.cache.table
        with self._lock:
            rows = self.cache.fetch(
                row_keys(words), lambda which, rows: self._encode(words[which], table, rows)
            )
            self._backend.copy_rows(out, places, table, rows)
        return out

    def unpack(self) -> EncoderWeights:
        return EncoderWeights(
            self._conv.unpack(),
            tuple(highway.unpack() for highway in self._highways),
            self._projection.unpack(),
            self._characters,
            self._lexicon,
            self._word_embedding,
        )

    def _encode(self, words: np.ndarray, out: Array, rows: np.ndarray) -> None:
        for start in range(0, len(words), self._backend.max_words):
            some = slice(start, start + self._backend.max_words)
            x = self._conv(np.ascontiguousarray(words[some, : self._characters]))
            for highway in self._highways:
                x = highway(x)
            if self._word_embedding is not None:
                whole_words = take(self._word_embedding, words[some, -1].astype(np.int64), axis=0)
                x = concatenate([whole_words, x], axis=1)
            self._projection(x, out, rows[some])
