"""The output layer: from a direction's top state to the log-probabilities of words."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..arrays import Array, like, sent, to_numpy
from ..weights import LinearWeights

if TYPE_CHECKING:
    from ..backends.cpu.layers import Linear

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


class KernelOutput:
    rows_at_once = 144  # as many as the kernel multiplies together. It stores no logits

    def __init__(self, layer: "Linear") -> None:
        self.layer = layer

    def logits(self, states: Array) -> np.ndarray:
        return self.layer(states, np.empty((len(states), self.layer.width), np.float32))

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        return self.layer.log_softmax(states, targets)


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
