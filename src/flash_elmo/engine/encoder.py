"""From character ids to word vectors."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .. import ops, reference, threads
from ..backends.base import Backend
from ..weights import EncoderWeights, need_derivatives, tensors_of
from .cache import RowCache
from .sentences import row_keys


class Encoder(Protocol):
    needs_grad: bool  # whether its vectors do

    def __call__(self, words: np.ndarray) -> Tensor:
        """(words, width), from int32 ids of shape (words, characters)."""


class ReferenceEncoder:
    _MAX_WORDS = 512  # bounds the convolution's output for every position

    def __init__(self, weights: EncoderWeights) -> None:
        self._weights = weights
        self.needs_grad = need_derivatives(tensors_of(weights))

    def __call__(self, words: np.ndarray) -> Tensor:
        ids = torch.from_numpy(words).to(self._weights.projection.bias.device)
        parts = [reference.word_vectors(part, self._weights) for part in ids.split(self._MAX_WORDS)]
        return torch.cat(parts)


class KernelEncoder:
    needs_grad = False

    def __init__(self, backend: Backend, weights: EncoderWeights, cache_bytes: float = 0) -> None:
        self._backend = backend
        self._conv = ops.CharConv(backend, weights.conv)
        self._highways = [ops.Highway(backend, layer) for layer in weights.highways]
        self._projection = ops.Linear(backend, weights.projection)
        self._characters, self._word_embedding = weights.max_characters, weights.word_embedding
        self._lock = threads.Lock()
        self.cache = RowCache(
            backend, cache_bytes, self._projection.width, key_bytes=4 * weights.max_characters
        )

    def __call__(self, words: np.ndarray) -> Tensor:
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

    def _encode(self, words: np.ndarray, out: Tensor, rows: np.ndarray) -> None:
        for start in range(0, len(words), self._backend.max_words):
            some = slice(start, start + self._backend.max_words)
            x = self._conv(np.ascontiguousarray(words[some, : self._characters]))
            for highway in self._highways:
                x = highway(x)
            x = reference.with_word_embedding(
                x, torch.from_numpy(words[some]), self._word_embedding
            )
            self._projection(x, out, rows[some])
