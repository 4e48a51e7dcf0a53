"""The LSTM layers on a backend's kernels, a window of steps at a time."""

from typing import TYPE_CHECKING

import numpy as np

from .. import threads
from ..arrays import Array, State, concatenate, detached, like
from .cache import RowCache
from .layers import StackLayers, Steps
from .plan import Window, Words, plan_for
from .request import Request
from .running import RunningBatch
from .schedule import Limits
from .selection import EVERYTHING, Selection
from .sentences import Sentences
from .stack import Stack

if TYPE_CHECKING:
    from ..backends.base import KernelBackend

_NO_SENTENCES = Sentences(np.zeros(0, np.int64), np.zeros(0, np.int64))
Products = tuple[Array, np.ndarray]  # a table of input products, and each token's row in it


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
        # The lock guards the scratch table and the caches. It is held for one window at a time.
        self._lock = threads.ReentrantLock()
        gate_width = self.layers[0].inputs[0].width
        # Reused from call to call, because touching fresh pages costs as much as a small product.
        self._gates = backend.empty(2, 0, gate_width)
        # The first layer's input products. The key is the word's vector, so no row can go stale.
        self.caches = [RowCache(backend, cache_bytes / 2, gate_width, 4 * width) for _ in range(2)]

    @property
    def max_tokens(self) -> int:
        """The most that a window may have."""
        return int(min(self.backend.max_tokens, self.backend.max_work() / self._token_work))

    def new_batch(self) -> RunningBatch:
        return RunningBatch(self.backend, self.zero, self._run_window)

    def request(
        self,
        vectors: Array,
        sentences: Sentences,
        start: State,
        selection: Selection,
        keep_state: bool = False,
    ) -> Request:
        starts_alike = start[0].shape[1] == 1 and not keep_state
        limits = Limits(self.backend.max_rows, self.max_tokens)
        stepped = sentences if len(start[0]) else _NO_SENTENCES
        plan = plan_for(stepped, limits, starts_alike and self.backend.shares_steps)
        return Request(self.backend, vectors, sentences, start, plan, selection)

    def run(
        self, vectors: Array, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Array, State]:
        return self.run_selected(vectors, sentences, state, EVERYTHING, keep_state)

    def run_selected(
        self,
        vectors: Array,
        sentences: Sentences,
        state: State,
        selection: Selection,
        keep_state: bool = False,
    ) -> tuple[Array, State]:
        vectors, h, c = (like(self.zero[0], detached(x)) for x in (vectors, *state))
        request = self.request(vectors, sentences, (h, c), selection, keep_state)
        if self.backend.upload:
            request.upload_indices(self.backend.upload)
        batch = self.new_batch()
        batch.add(request)
        while batch.requests:
            batch.advance()
        return request.result(), batch.state_of(request) if keep_state else state

    def _run_window(
        self, window: Window, requests: list[Request], h: Array, c: Array
    ) -> list[Array]:
        # A signal's handler may call the model while this thread is in the middle of a window.
        may_share = not self._lock.is_mine()
        with self._lock:
            outputs = [self._run_first_layer(window, requests, h[0], c[0], may_share)]
            for depth in range(1, max([request.depth for request in requests])):
                x, layer = outputs[-1], self.layers[depth]
                residual = x if self.skip_connections else None
                outputs.append(layer.from_inputs(x, window.steps, residual, h[depth], c[depth]))
        return [output.reshape(-1, output.shape[2]) for output in outputs]

    def _run_first_layer(
        self, window: Window, requests: list[Request], h: Array, c: Array, may_share: bool
    ) -> Array:
        """Its input product depends on the word alone, so it is made once for each word."""
        tables, steps = [], []
        for d, (_, batch_sizes, slots) in enumerate(window.steps):
            if window.words:
                table, index = self._uploaded_products(d, requests[0], window.words[d])
                tables.append(table)
                steps.append(Steps(index, batch_sizes, slots))
                continue
            parts = zip(requests, window.parts, strict=True)
            words = [request.words[part.positions[d]] for request, part in parts]
            cached = self._cached_products(d, requests, words) if may_share else None
            table, index = cached or self._new_products(d, requests, words, may_share)
            tables.append(table)
            steps.append(Steps(index[window.orders[d]], batch_sizes, slots))
        return self.layers[0](tables, steps, None, h, c)

    def _uploaded_products(self, d: int, request: Request, words: Words) -> Products:
        """The table is a new one, because the next call may be on another stream."""
        product, x = self.layers[0].inputs[d], words.chosen_from(request.vectors)
        return product(x, self.backend.empty(len(x), product.width)), words.index

    def _cached_products(
        self, d: int, requests: list[Request], words: list[np.ndarray]
    ) -> Products | None:
        """None if the cache cannot hold all these words at once."""
        cache, first = self.caches[d], requests[0]
        if not cache.capacity:
            return None
        if len(requests) == 1 and len(first.vectors) <= cache.capacity:
            # All its words are fetched at once, and stay in their rows until any row is evicted.
            if first.cached_at[d] != cache.evictions:
                first.cached_rows[d] = self._fetch(d, first.keys())
                first.cached_at[d] = cache.evictions
            return cache.table, first.cached_rows[d][words[0]]
        keys: list[bytes] = []
        for request, some in zip(requests, words, strict=True):
            keys += map(request.keys().__getitem__, some.tolist())
        if len(keys) > cache.capacity and len(set(keys)) > cache.capacity:
            return None
        return cache.table, self._fetch(d, keys)

    def _fetch(self, d: int, keys: list[bytes]) -> np.ndarray:
        def fill(missing: list[int], rows: np.ndarray) -> None:
            joined = bytearray().join(map(keys.__getitem__, missing))
            vectors = np.frombuffer(joined, np.float32).reshape(len(missing), -1)
            self.layers[0].inputs[d](like(self.zero[0], vectors), self.caches[d].table, rows)

        return self.caches[d].fetch(keys, fill)

    def _new_products(
        self, d: int, requests: list[Request], words: list[np.ndarray], may_share: bool
    ) -> Products:
        """Those of the words that this window reads, or of all a short request's words."""
        vectors, index, rows = [], [], 0
        for request, some in zip(requests, words, strict=True):
            own = Words.of(some, len(request.words), len(request.vectors))
            vectors.append(own.chosen_from(request.vectors))
            index.append(rows + own.index.astype(np.int64))
            rows += len(vectors[-1])
        x = vectors[0] if len(vectors) == 1 else concatenate(vectors, axis=0)
        product = self.layers[0].inputs[d]
        table = self._scratch(rows)[d] if may_share else self.backend.empty(rows, product.width)
        return product(x, table), np.concatenate(index)

    def _scratch(self, rows: int) -> Array:
        _, held, width = self._gates.shape
        if rows > held:
            self._gates = self.backend.empty(2, max(rows, min(2 * rows, self.max_tokens)), width)
        return self._gates
