"""The encoder and the LSTM layers on a backend's kernels, with gradients."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ..arrays import Array, State, like
from ..engine.encoder import Encoder
from ..engine.schedule import pack_sentences
from ..engine.sentences import Sentences
from ..engine.stack import Stack, by_direction, by_row
from ..weights import EncoderWeights, StackWeights
from . import gradients
from .reference import zero_state

if TYPE_CHECKING:
    from .backward import TrainingBackend


class TrainableEncoder(Encoder):
    needs_grad = True

    def __init__(self, backend: TrainingBackend, weights: EncoderWeights) -> None:
        self._backend, self._weights = backend, weights

    def __call__(self, words: np.ndarray) -> Tensor:
        x = gradients.char_conv(self._backend, words, self._weights.conv)
        for layer in self._weights.highways:
            x = gradients.highway(self._backend, x, layer)
        return gradients.linear(self._backend, x, self._weights.projection)


class TrainableStack(Stack):
    def __init__(self, backend: TrainingBackend, weights: StackWeights) -> None:
        super().__init__(zero_state(weights, torch.float32), backend)
        self._backend, self._weights = backend, weights

    def run(
        self, vectors: Array, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        tokens, lengths = sentences
        vectors, order = like(self.zero[0], vectors), np.argsort(-lengths, kind="stable")
        batch_sizes, positions = pack_sentences(lengths.cumsum()[order], lengths[order])
        rows, unsorted = self._on_device(order), self._on_device(order.argsort())
        h, c = (like(vectors, part).expand(-1, len(lengths), -1)[:, rows] for part in state)
        outputs, (h, c) = self.steps(vectors, tokens[positions], batch_sizes, (h, c))
        when = self._on_device(positions.argsort(axis=1))
        layers = [vectors.index_select(0, self._on_device(tokens)).repeat(1, 2)]
        for out in outputs:
            layers.append(torch.cat([out[d].index_select(0, when[d]) for d in range(2)], dim=1))
        return torch.stack(layers), (h[:, unsorted], c[:, unsorted])

    def steps(
        self,
        vectors: Tensor,
        words: np.ndarray,
        sizes: np.ndarray,
        state: State,
        dropout: Tensor | None = None,
    ) -> tuple[list[Tensor], State]:
        """Each layer's outputs, (2, tokens, width), when direction d reads `vectors[words[d]]`.

        Tokens are in step order. Each layer's outputs are multiplied by its part of `dropout`.
        """
        # The first layer's input product is made once for each distinct word.
        distinct = [np.unique(some, return_inverse=True) for some in words]
        inputs = [vectors.index_select(0, self._on_device(rows)) for rows, _ in distinct]
        index: np.ndarray | None = np.stack([places for _, places in distinct]).astype(np.int64)
        outputs: list[Tensor] = []
        finals = []
        for depth, cells in enumerate(self._weights.layers):
            start = by_direction(state[0])[depth], by_direction(state[1])[depth]
            out, final = gradients.lstm(self._backend, inputs, index, sizes, start, cells)
            if outputs and self._weights.skip_connections:
                out = out + outputs[-1]
            outputs.append(out if dropout is None else out * dropout[depth])
            finals.append(final)
            inputs, index = list(outputs[-1]), None
        h, c = zip(*finals, strict=True)
        return outputs, (by_row(torch.stack(h)), by_row(torch.stack(c)))

    def _on_device(self, indices: np.ndarray) -> Tensor:
        return torch.from_numpy(indices).to(self.zero[0].device, non_blocking=True)
