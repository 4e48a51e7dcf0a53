"""The LSTM layers on a backend's kernels, a window of steps at a time."""

import numpy as np
import torch
from torch import Tensor

from .. import ops, threads
from ..backends.base import Backend
from ..reference import State
from ..weights import StackWeights
from . import schedule
from .cache import RowCache
from .sentences import Sentences, row_keys
from .stack import Stack, zero_state


class KernelStack(Stack):
    backend: Backend

    def __init__(self, backend: Backend, weights: StackWeights, cache_bytes: float = 0) -> None:
        super().__init__(zero_state(weights, torch.float32), backend)
        self._layers = [ops.Lstm(backend, *cells) for cells in weights.layers]
        self._skip_connections = weights.skip_connections
        self._lock = threads.Lock()
        gate_width, width = self._layers[0].inputs[0].width, len(weights.layers[0][0].input)
        # Kept from call to call, because touching fresh pages costs as much as a small product.
        self._gates = backend.empty(2, 0, gate_width)
        # The first layer's input products. The key is the word's vector, so no row can go stale.
        self.caches = [RowCache(backend, cache_bytes / 2, gate_width, 4 * width) for _ in range(2)]

    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        tokens, lengths = sentences
        vectors, ends = vectors.detach().float(), lengths.cumsum()
        out = self.backend.empty(1 + len(self._layers), len(tokens), 2, vectors.shape[1])
        out[0] = vectors.index_select(0, self._on_device(tokens)).unsqueeze(1)
        start = [part.to(out).expand(-1, len(lengths), -1).unflatten(2, (2, -1)) for part in state]
        final = [part.clone(memory_format=torch.contiguous_format) for part in start if keep_state]
        with self._lock:
            for group in schedule.groups(lengths, self.backend.max_rows):
                rows = self._on_device(group)
                h, c = (part.index_select(1, rows).transpose(1, 2).contiguous() for part in start)
                for window in schedule.windows(
                    ends[group], lengths[group], self.backend.max_tokens
                ):
                    self._run_window(vectors, tokens, window, h, c, out)
                for whole, part in zip(final, (h, c), strict=False):
                    whole.index_copy_(1, rows, part.transpose(1, 2))
            if not self.backend.keeps_scratch:  # the next call may be on another stream
                self._gates = self.backend.empty(2, 0, self._gates.shape[2])
        return out.flatten(2), (final[0].flatten(2), final[1].flatten(2)) if keep_state else state

    def _run_window(
        self,
        vectors: Tensor,
        tokens: np.ndarray,
        window: schedule.Window,
        h: Tensor,
        c: Tensor,
        out: Tensor,
    ) -> None:
        count = window.places.shape[1]
        if count > self._gates.shape[1]:
            room = max(count, min(2 * count, self.backend.max_tokens))
            with torch.inference_mode(False):
                self._gates = self.backend.empty(2, room, self._gates.shape[2])
        places = self._on_device((2 * window.places + [[0], [1]]).ravel())
        x = None
        for depth, layer in enumerate(self._layers):
            if x is None:
                found = [self._word_gates(d, vectors, tokens[window.places[d]]) for d in range(2)]
                gates, index = [table for table, _ in found], np.stack([rows for _, rows in found])
            else:
                gates = [layer.inputs[d](x[d], self._gates[d]) for d in range(2)]
                index = np.tile(np.arange(count, dtype=np.int64), (2, 1))
            residual = x if self._skip_connections else None
            x = layer(gates, index, window.sizes, residual, h[depth], c[depth])
            out[1 + depth].flatten(0, 1).index_copy_(0, places, x.flatten(0, 1))

    def _word_gates(self, d: int, vectors: Tensor, tokens: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The first layer's input product, once for each distinct word: a table and its rows."""
        words, index = np.unique(tokens, return_inverse=True)
        x = vectors.index_select(0, self._on_device(words))
        product, cache = self._layers[0].inputs[d], self.caches[d]
        if len(words) > cache.capacity:
            return product(x, self._gates[d]), index.astype(np.int64)
        rows = cache.fetch(
            row_keys(x.numpy()), lambda which, rows: product(x[which], cache.table, rows)
        )
        return cache.table, rows[index]

    def _on_device(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.backend.device, non_blocking=True)
