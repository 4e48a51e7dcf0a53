"""The output layer: from a direction's top state to the log-probabilities of words."""

from typing import Protocol

import numpy as np

from .. import ops
from ..arrays import Array, like, sent
from ..backends.base import Backend
from ..weights import LinearWeights

_LOGITS_AT_ONCE = 1 << 22  # 16 MB, which stays in the cache
_FEWEST_ROWS = 48  # with fewer, a large softmax waits for its weights to come from memory


class OutputLayer(Protocol):
    """It is in float32 at every precision. `states` is (rows, width), and results are float64."""

    @property
    def rows_at_once(self) -> int:
        """As many as one call, which is one pass over the weights, should serve."""

    def of_all_words(self, states: Array) -> np.ndarray:
        """(rows, words)."""

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        """One word's for each row."""

    def weights(self) -> LinearWeights: ...


class KernelOutput:
    def __init__(self, backend: Backend, weights: LinearWeights | ops.Prepacked) -> None:
        self._backend, self.product = backend, ops.Linear(backend, weights)

    @property
    def rows_at_once(self) -> int:
        return max(_FEWEST_ROWS, _LOGITS_AT_ONCE // self.product.width)

    def of_all_words(self, states: Array) -> np.ndarray:
        logits = self._logits(states)
        return logits - _log_sum_exp(logits.copy())[:, None]

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        logits = self._logits(states)
        chosen = logits[np.arange(len(logits)), targets]
        return chosen - _log_sum_exp(logits)

    def weights(self) -> LinearWeights:
        return self.product.unpack()

    def _logits(self, states: np.ndarray) -> np.ndarray:
        out = self._backend.empty(len(states), self.product.width)
        return self.product(np.ascontiguousarray(states), out)


class TorchOutput:
    """For a GPU, and for the reference."""

    def __init__(self, model: Array, weights: LinearWeights) -> None:
        self._weight, self._bias = (like(model, part) for part in weights)

    @property
    def rows_at_once(self) -> int:
        return max(_FEWEST_ROWS, _LOGITS_AT_ONCE // len(self._bias))

    def of_all_words(self, states: Array) -> np.ndarray:
        return self._log_softmax(states).numpy(force=True).astype(np.float64)

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        found = self._log_softmax(states).gather(1, sent(targets, states.device)[:, None])
        return found[:, 0].numpy(force=True).astype(np.float64)

    def weights(self) -> LinearWeights:
        return LinearWeights(self._weight, self._bias)

    def _log_softmax(self, states: Array) -> Array:
        return self._bias.addmm(states, self._weight).log_softmax(dim=1)


def _log_sum_exp(logits: np.ndarray) -> np.ndarray:
    """Of each row. It overwrites the logits."""
    peaks = logits.max(axis=1)
    logits -= peaks[:, None]
    return peaks + np.log(np.exp(logits, out=logits).sum(axis=1), dtype=np.float64)
