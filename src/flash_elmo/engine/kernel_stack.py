"""The LSTM layers on a backend's kernels, a window of steps at a time."""

import numpy as np
import torch
from torch import Tensor

from .. import ops, threads
from ..backends.base import Backend, Steps
from ..reference import State
from ..weights import StackWeights, tensors_of
from .cache import RowCache
from .running import RunningBatch, Words
from .schedule import Lane
from .sentences import Sentences
from .stack import Stack, zero_state


class KernelStack(Stack):
    backend: Backend

    def __init__(
        self, backend: Backend, weights: StackWeights, cache_bytes: float = 0, of_words: bool = True
    ) -> None:
        super().__init__(zero_state(weights, torch.float32), backend)
        self._layers = [
            ops.Lstm(backend, *cells, of_words=of_words and not depth)
            for depth, cells in enumerate(weights.layers)
        ]
        self._skip_connections = weights.skip_connections
        self._token_work = sum(tensor.numel() for tensor in tensors_of(weights))
        self._lock = threads.Lock()  # for one window
        gate_width, width = self._layers[0].inputs[0].width, len(weights.layers[0][0].input)
        # Reused from call to call, because touching fresh pages costs as much as a small product.
        self._gates = list(backend.empty(2, 0, gate_width))
        # The first layer's input products. The key is the word's vector, so no row can go stale.
        self.caches = [RowCache(backend, cache_bytes / 2, gate_width, 4 * width) for _ in range(2)]

    @property
    def max_tokens(self) -> int:
        """In a window."""
        return int(min(self.backend.max_tokens, self.backend.max_work / self._token_work))

    def new_batch(self) -> RunningBatch:
        return RunningBatch(self.backend, self.zero, self.max_tokens, self._run_window)

    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        batch = self.new_batch()
        call = batch.add(vectors.detach().float(), sentences, state, keep_state)
        while not call.done:
            batch.advance()
        return call.out.flatten(2), batch.state(len(sentences.lengths)) if keep_state else state

    def _run_window(
        self, lanes: list[Lane], words: list[Words], h: Tensor, c: Tensor
    ) -> list[Tensor]:
        """Each layer's outputs."""
        counts = [len(lane.order) for lane in lanes]
        outputs: list[Tensor] = []
        with self._lock:
            scratch = self._scratch(max(counts))
            found = [self._word_gates(d, words[d], scratch[d]) for d in range(2)]
            gates = [table for table, _ in found]
            index = [rows[lane.order] for (_, rows), lane in zip(found, lanes, strict=True)]
            for depth, layer in enumerate(self._layers):
                x = outputs[-1] if depth else None
                if x is not None:
                    gates = [layer.inputs[d](x[d, : counts[d]], scratch[d]) for d in range(2)]
                    index = [np.arange(count, dtype=np.int64) for count in counts]
                steps = [Steps(index[d], lanes[d].sizes, lanes[d].slots) for d in range(2)]
                residual = x if self._skip_connections else None
                outputs.append(layer(gates, steps, residual, h[depth], c[depth]))
        return outputs

    def _scratch(self, rows: int) -> list[Tensor]:
        held, width = self._gates[0].shape
        if not self.backend.keeps_scratch:  # the next call may be on another stream
            return list(self.backend.empty(2, rows, width))
        if rows > held:
            with torch.inference_mode(False):
                room = max(rows, min(2 * rows, self.max_tokens))
                self._gates = list(self.backend.empty(2, room, width))
        return self._gates

    def _word_gates(self, d: int, words: Words, scratch: Tensor) -> tuple[Tensor, np.ndarray]:
        """The first layer's input product, once for each distinct word: a table and its rows."""
        product, cache = self._layers[0].inputs[d], self.caches[d]
        if cache.capacity:
            keys = [call.keys[word] for call, own in words for word in own.tolist()]
            if len(keys) <= cache.capacity or len(set(keys)) <= cache.capacity:
                return cache.table, cache.fetch(
                    keys, lambda which, rows: product(_vectors(keys, which), cache.table, rows)
                )
        done, index = 0, []
        x = self.backend.empty(sum(len(own) for _, own in words), words[0][0].vectors.shape[1])
        for call, own in words:
            distinct, places = np.unique(own, return_inverse=True)
            index.append(places.astype(np.int64) + done)
            rows = np.arange(done, done := done + len(distinct), dtype=np.int64)
            self.backend.copy_rows(x, rows, call.vectors, distinct)
        return product(x[:done], scratch), np.concatenate(index)


def _vectors(keys: list[bytes], which: list[int]) -> Tensor:
    joined = bytearray().join([keys[i] for i in which])
    return torch.from_numpy(np.frombuffer(joined, np.float32).reshape(len(which), -1))
