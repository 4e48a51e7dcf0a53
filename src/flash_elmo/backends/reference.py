"""The backend that runs `reference.py`: plain torch, on any device and in any dtype."""

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..arrays import Array, Device, State, like, sent, take
from ..engine.encoder import Encoder
from ..engine.sentences import Sentences
from ..engine.stack import Stack, by_direction, by_row
from ..tensors import as_tensors, need_derivatives
from ..weights import EncoderWeights, LstmWeights, StackWeights, tensors_of
from .base import Backend


class ReferenceBackend(Backend):
    """It packs and caches nothing, and torch's autograd gives its gradients."""

    kind = name = "reference"
    precision = "fp32"

    def __init__(self, device: Device = "cpu", reason: str = "It was asked for.") -> None:
        self.device, self._reason = device, reason

    def chosen_target(self) -> tuple[str, str]:
        return "torch", self._reason

    def encoder(
        self, weights: EncoderWeights, cache_mb: float = 0, needs_grad: bool = False
    ) -> "ReferenceEncoder":
        return ReferenceEncoder(weights)

    def stack(
        self, weights: StackWeights, cache_mb: float = 0, needs_grad: bool = False
    ) -> "ReferenceStack":
        return ReferenceStack(weights)


class ReferenceEncoder(Encoder):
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
        zero = zero_state(weights, weights.layers[0][0].projection.dtype)
        super().__init__(zero, ReferenceBackend(zero[0].device))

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
