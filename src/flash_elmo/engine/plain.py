"""The encoder and the LSTM layers on the plain torch reference."""

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..arrays import Array, State, like, sent, take
from ..tensors import as_tensors, need_derivatives
from ..weights import EncoderWeights, LstmWeights, StackWeights, tensors_of
from .sentences import Sentences
from .stack import Stack, by_direction, by_row


class ReferenceEncoder:
    _MAX_WORDS = 512  # bounds the convolution's output for every position

    def __init__(self, weights: EncoderWeights) -> None:
        self._weights = as_tensors(weights)
        self.needs_grad = need_derivatives(tensors_of(self._weights))

    def __call__(self, words: np.ndarray) -> Tensor:
        ids = sent(words, self._weights.projection.bias.device)
        parts = [reference.word_vectors(part, self._weights) for part in ids.split(self._MAX_WORDS)]
        return torch.cat(parts)


class ReferenceStack(Stack):
    def __init__(self, weights: StackWeights) -> None:
        self._weights = weights = as_tensors(weights)
        super().__init__(zero_state(weights, weights.layers[0][0].projection.dtype))

    def run(
        self, vectors: Array, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        zero, lengths = self.zero[0], torch.from_numpy(sentences.lengths)  # they stay on the host
        h, c = (like(zero, part).expand(-1, len(lengths), -1) for part in state)
        weights = self._weights._replace(layers=self._weights.layers[: len(h)])
        x = take(like(zero, vectors), sentences.tokens, axis=0)
        return reference.bilm(x, lengths, (h, c), weights)

    def steps(
        self, vectors: Tensor, words: np.ndarray, sizes: np.ndarray, state: State, dropout: Tensor
    ) -> tuple[list[Tensor], State]:
        """As `TrainableStack.steps`, when every row takes every step."""
        x = torch.stack([take(vectors, own, axis=0) for own in words])
        h, c = map(by_direction, state)
        outputs: list[Tensor] = []
        finals = []
        for depth, cells in enumerate(self._weights.layers):
            inputs = x.unflatten(1, (len(sizes), -1))
            both = map(_read_steps, inputs, h[depth], c[depth], cells)
            out, *final = map(torch.stack, zip(*both, strict=True))
            if outputs and self._weights.skip_connections:
                out = out + x
            x = out * dropout[depth]
            outputs.append(x)
            finals.append(final)
        h, c = (by_row(torch.stack(part)) for part in zip(*finals, strict=True))
        return outputs, (h, c)


def _read_steps(x: Tensor, h: Tensor, c: Tensor, cell: LstmWeights) -> tuple[Tensor, ...]:
    """The outputs in step order, and the final h and c. x: (steps, rows, width)."""
    outputs = []
    for x_t in x:
        h, c = reference.lstm_step(x_t, h, c, cell)
        outputs.append(h)
    return torch.cat(outputs), h, c


def zero_state(weights: StackWeights, dtype: torch.dtype) -> State:
    cell = weights.layers[0][0]
    h, c = (
        torch.zeros(len(weights.layers), 1, 2 * size, dtype=dtype, device=cell.bias.device)
        for size in (len(cell.recurrent), len(cell.projection))
    )
    return h, c
