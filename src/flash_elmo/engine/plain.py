"""The encoder and the LSTM layers on the plain torch reference."""

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..arrays import Array, State, like
from ..tensors import as_tensors, need_derivatives
from ..weights import EncoderWeights, StackWeights, tensors_of
from .sentences import Sentences
from .stack import Stack


class ReferenceEncoder:
    _MAX_WORDS = 512  # bounds the convolution's output for every position

    def __init__(self, weights: EncoderWeights) -> None:
        self._weights = as_tensors(weights)
        self.needs_grad = need_derivatives(tensors_of(self._weights))

    def __call__(self, words: np.ndarray) -> Tensor:
        ids = torch.from_numpy(words).to(self._weights.projection.bias.device)
        parts = [reference.word_vectors(part, self._weights) for part in ids.split(self._MAX_WORDS)]
        return torch.cat(parts)


class ReferenceStack(Stack):
    def __init__(self, weights: StackWeights) -> None:
        self._weights = weights = as_tensors(weights)
        super().__init__(zero_state(weights, weights.layers[0][0].projection.dtype))

    def run(
        self, vectors: Array, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        zero = self.zero[0]
        tokens, lengths = (torch.from_numpy(part).to(zero.device) for part in sentences)
        h, c = (like(zero, part).expand(-1, len(lengths), -1) for part in state)
        weights = self._weights._replace(layers=self._weights.layers[: len(h)])
        return reference.bilm(like(zero, vectors)[tokens], lengths, (h, c), weights)


def zero_state(weights: StackWeights, dtype: torch.dtype) -> State:
    cell = weights.layers[0][0]
    h, c = (
        torch.zeros(len(weights.layers), 1, 2 * size, dtype=dtype, device=cell.bias.device)
        for size in (len(cell.recurrent), len(cell.projection))
    )
    return h, c
