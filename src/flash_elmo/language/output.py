"""The output layer: from a direction's top state to the log-probabilities of words."""

import math
from typing import Protocol

import numpy as np

from .. import ops
from ..arrays import Array, like
from ..backends.base import Backend
from ..weights import LinearWeights

_LOGITS_AT_ONCE = 1 << 22  # 16 MB, which stays in the cache


class OutputLayer(Protocol):
    """It is in float32 at every precision. `states` is (rows, width), and results are float64."""

    def of_all_words(self, states: Array) -> np.ndarray:
        """(rows, words)."""

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        """One word's for each row."""

    def weights(self) -> LinearWeights: ...


class KernelOutput:
    def __init__(self, backend: Backend, weights: LinearWeights) -> None:
        self._backend, self.product = backend, ops.Linear(backend, weights)

    def of_all_words(self, states: Array) -> np.ndarray:
        logits = self._logits(states)
        return logits - _log_sum_exp(logits.copy())[:, None]

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        found = np.empty(len(states))
        for some in _chunks(len(states), self.product.width):
            logits = self._logits(states[some])
            found[some] = logits[np.arange(len(logits)), targets[some]]
            found[some] -= _log_sum_exp(logits)
        return found

    def weights(self) -> LinearWeights:
        return self.product.unpack()

    def _logits(self, states: np.ndarray) -> np.ndarray:
        out = self._backend.empty(len(states), self.product.width)
        return self.product(np.ascontiguousarray(states), out)


class TorchOutput:
    """For a GPU, and for the reference."""

    def __init__(self, model: Array, weights: LinearWeights) -> None:
        self._weight, self._bias = (like(model, part) for part in weights)

    def of_all_words(self, states: Array) -> np.ndarray:
        return self._log_softmax(states).numpy(force=True).astype(np.float64)

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        import torch

        words, found = torch.from_numpy(targets).to(states.device), states.new_empty(len(states))
        for some in _chunks(len(states), len(self._bias)):
            found[some] = self._log_softmax(states[some]).gather(1, words[some, None])[:, 0]
        return found.numpy(force=True).astype(np.float64)

    def weights(self) -> LinearWeights:
        return LinearWeights(self._weight, self._bias)

    def _log_softmax(self, states: Array) -> Array:
        return self._bias.addmm(states, self._weight).log_softmax(dim=1)


def _chunks(rows: int, words: int) -> list[slice]:
    size = math.ceil(_LOGITS_AT_ONCE / words)
    return [slice(start, start + size) for start in range(0, rows, size)]


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Of each row. It overwrites the logits."""
    peaks = logits.max(axis=1)
    logits -= peaks[:, None]
    return peaks + np.log(np.exp(logits, out=logits).sum(axis=1), dtype=np.float64)
