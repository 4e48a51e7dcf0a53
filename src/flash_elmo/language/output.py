"""The output layer: from a direction's top state to the log-probabilities of words."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from .. import ops
from ..arrays import Array, like, sent, to_numpy
from ..weights import LinearWeights

if TYPE_CHECKING:
    from ..backends.cpu.forward import CpuForward

# Torch stores the logits of a pass, which are 16 MB unless that would be too few rows to hide the
# reading of the weights.
_TORCH_LOGITS, _TORCH_ROWS = 1 << 22, 48


class OutputLayer(Protocol):
    """It is in float32 at every precision. `states` is (rows, width)."""

    @property
    def rows_at_once(self) -> int:
        """As many as one call, which is one pass over the weights, should serve."""

    def logits(self, states: Array) -> np.ndarray:
        """(rows, words): the log-probabilities, but for a constant in each row."""

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        """One word's log-probability for each row."""

    def weights(self) -> LinearWeights: ...


class KernelOutput:
    rows_at_once = 144  # as many as the kernel multiplies together. It stores no logits

    def __init__(self, backend: "CpuForward", weights: LinearWeights | ops.Prepacked) -> None:
        self._backend, self.product = backend, ops.Linear(backend, weights)

    def logits(self, states: Array) -> np.ndarray:
        return self.product(states, self._backend.empty(len(states), self.product.width))

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        return self._backend.log_softmax(states, self.product.packed, targets)

    def weights(self) -> LinearWeights:
        return self.product.unpack()


class TorchOutput:
    """For a GPU, and for the reference."""

    def __init__(self, model: Array, weights: LinearWeights) -> None:
        self._weight, self._bias = (like(model, part) for part in weights)

    @property
    def rows_at_once(self) -> int:
        return max(_TORCH_ROWS, _TORCH_LOGITS // len(self._bias))

    def logits(self, states: Array) -> np.ndarray:
        return to_numpy(self._bias.addmm(states, self._weight))

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        every = self._bias.addmm(states, self._weight).log_softmax(dim=1)
        return to_numpy(every.gather(1, sent(targets, states.device)[:, None])[:, 0])

    def weights(self) -> LinearWeights:
        return LinearWeights(self._weight, self._bias)
