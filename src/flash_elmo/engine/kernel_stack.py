"""The LSTM layers on a backend's kernels, a window of steps at a time."""

from typing import TYPE_CHECKING

import numpy as np

from .. import threads
from ..arrays import Array, State, detached, like
from .cache import RowCache
from .layers import StackLayers, Steps
from .request import Request
from .running import RunningBatch, Window
from .sentences import Sentences
from .stack import Stack, with_rows

if TYPE_CHECKING:
    from ..backends.base import KernelBackend


class KernelStack(Stack):
    backend: "KernelBackend"

    def __init__(
        self, backend: "KernelBackend", layers: StackLayers, cache_bytes: float = 0
    ) -> None:
        self.layers, self.skip_connections = layers
        cells, width = self.layers[0].cells, self.layers[0].width
        h, c = (backend.empty(len(self.layers), 1, 2 * size) for size in (width, cells))
        h[...] = c[...] = 0
        super().__init__((h, c), backend)
        # Each direction of each layer has two products for the four gates, and the projection.
        self._token_work = len(self.layers) * 2 * (2 * 4 + 1) * cells * width
        self._lock = threads.Lock()  # for one window
        gate_width = self.layers[0].inputs[0].width
        # Reused from call to call, because touching fresh pages costs as much as a small product.
        self._gates = backend.empty(2, 0, gate_width)
        # The first layer's input products. The key is the word's vector, so no row can go stale.
        self.caches = [RowCache(backend, cache_bytes / 2, gate_width, 4 * width) for _ in range(2)]

    @property
    def max_tokens(self) -> int:
        """In a window."""
        return int(min(self.backend.max_tokens, self.backend.max_work() / self._token_work))

    def new_batch(self) -> RunningBatch:
        return RunningBatch(self.backend, self.zero, self.max_tokens, self._run_window)

    def run(
        self, vectors: Array, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Array, State]:
        vectors, h, c = (like(self.zero[0], detached(x)) for x in (vectors, *state))
        depth, rows = len(h), len(sentences.lengths)
        batch, request = self.new_batch(), Request(self.backend, vectors, sentences, depth)
        batch.add(request, (with_rows(h, rows), with_rows(c, rows)) if keep_state else (h, c))
        while not request.done:
            batch.advance()
        return request.layers(), batch.state(depth, rows) if keep_state else state

    def _run_window(self, window: Window, h: Array, c: Array) -> list[Array]:
        with self._lock:
            outputs = [self._run_first_layer(window, h[0], c[0])]
            in_order = [
                Steps(np.arange(len(rows.order), dtype=np.int64), rows.batch_sizes, rows.slots)
                for rows in window.packed
            ]
            for depth in range(1, max(request.depth for request in window.requests)):
                x, layer = outputs[-1], self.layers[depth]
                residual = x if self.skip_connections else None
                outputs.append(layer.from_inputs(x, in_order, residual, h[depth], c[depth]))
        return outputs

    def _run_first_layer(self, window: Window, h: Array, c: Array) -> Array:
        """Its input product depends on the word alone, so it is made once for each."""
        scratch = self._scratch(max(len(rows.order) for rows in window.packed))
        tables, steps = [], []
        for d, rows in enumerate(window.packed):
            words = [
                x.words[d][at] for x, at in zip(window.requests, window.positions(d), strict=True)
            ]
            table, index = self._cached_products(d, window.requests, words) or self._new_products(
                d, window.requests, words, scratch[d]
            )
            tables.append(table)
            steps.append(Steps(index[rows.order], rows.batch_sizes, rows.slots))
        return self.layers[0](tables, steps, None, h, c)

    def _scratch(self, rows: int) -> Array:
        _, held, width = self._gates.shape
        if not self.backend.keeps_scratch:  # the next call may be on another stream
            return self.backend.empty(2, rows, width)
        if rows > held:
            self._gates = self.backend.empty(2, max(rows, min(2 * rows, self.max_tokens)), width)
        return self._gates

    def _cached_products(
        self, d: int, requests: list[Request], words: list[np.ndarray]
    ) -> tuple[Array, np.ndarray] | None:
        """A table and each word's row in it, unless the cache cannot hold them all at once."""
        product, cache = self.layers[0].inputs[d], self.caches[d]
        if not cache.capacity:
            return None
        keys: list[bytes] = []
        for request, some in zip(requests, words, strict=True):
            keys += map(request.keys().__getitem__, some.tolist())
        if len(keys) > cache.capacity and len(set(keys)) > cache.capacity:
            return None

        def fill(missing: list[int], rows: np.ndarray) -> None:
            joined = bytearray().join([keys[i] for i in missing])
            vectors = np.frombuffer(joined, np.float32).reshape(len(missing), -1)
            product(like(self.zero[0], vectors), cache.table, rows)

        return cache.table, cache.fetch(keys, fill)

    def _new_products(
        self, d: int, requests: list[Request], words: list[np.ndarray], table: Array
    ) -> tuple[Array, np.ndarray]:
        x = self.backend.empty(sum(map(len, words)), self.layers[0].width)
        done, index = 0, []
        for request, some in zip(requests, words, strict=True):
            distinct, rows = np.unique(some, return_inverse=True)
            index.append(done + rows.astype(np.int64))
            to_rows = done + np.arange(len(distinct), dtype=np.int64)
            self.backend.copy_rows(x, to_rows, request.vectors, distinct)
            done += len(distinct)
        return self.layers[0].inputs[d](x[:done], table), np.concatenate(index)
