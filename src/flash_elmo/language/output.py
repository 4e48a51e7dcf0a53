"""The output layer: from a direction's top state to the log-probabilities of words."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..arrays import Array, sent, to_numpy
from ..backends.base import Backend, KernelBackend
from ..weights import LinearWeights

if TYPE_CHECKING:
    from torch import Tensor

    from ..backends.cpu.layers import Linear

# Torch stores the logits of a pass, which are 16 MB unless that would be too few rows to hide the
# reading of the weights.
_TORCH_LOGITS, _TORCH_ROWS = 1 << 22, 48


class OutputLayer(Protocol):
    """Its product is in the model's precision. `states` is (rows, width)."""

    @property
    def rows_at_once(self) -> int:
        """As many as one call, which is one pass over the weights, should serve."""

    def logits(self, states: Array) -> np.ndarray:
        """(rows, words): the log-probabilities, but for a constant in each row."""

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        """One word's log-probability for each row."""


class KernelOutput:
    rows_at_once = 144  # The kernel multiplies this many together, and stores no logits.

    def __init__(self, layer: "Linear") -> None:
        self.layer = layer

    def logits(self, states: Array) -> np.ndarray:
        return self.layer(states, np.empty((len(states), self.layer.width), np.float32))

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        return self.layer.log_softmax(states, targets)


class TorchOutput:
    """For a GPU and for the reference, where torch normalises the logits."""

    def __init__(self, backend: Backend, weights: LinearWeights) -> None:
        self._backend, self._words = backend, len(weights.bias)
        weights = backend.place(weights)
        self._layer = backend.linear(weights) if isinstance(backend, KernelBackend) else weights

    @property
    def rows_at_once(self) -> int:
        return max(_TORCH_ROWS, _TORCH_LOGITS // self._words)

    def logits(self, states: Array) -> np.ndarray:
        return to_numpy(self._product(states))

    def of_targets(self, states: Array, targets: np.ndarray) -> np.ndarray:
        every = self._product(states).log_softmax(dim=1)
        return to_numpy(every.gather(1, sent(targets, states.device)[:, None])[:, 0])

    def _product(self, states: "Tensor") -> "Tensor":
        if not isinstance(self._layer, LinearWeights):
            return self._layer(states, states.new_empty(len(states), self._words))
        from .. import reference

        with own_precision(self._backend):
            return reference.linear(states, self._layer)


def own_precision(backend: Backend) -> AbstractContextManager[None]:
    """A context in which torch's settings do not round the backend's products.

    Kernels never follow those settings, so only the reference needs it.
    """
    if backend.kind != "reference":
        return nullcontext()
    from .unrounded import unrounded

    return unrounded(backend.device)
