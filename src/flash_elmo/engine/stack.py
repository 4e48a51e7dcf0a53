"""The LSTM layers over a batch, from a given state, on any backend."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..backends.base import Backend
from ..characters import END, START
from ..reference import State
from ..weights import StackWeights
from .sentences import Sentences


class Stack(ABC):
    """Layers are (1 + LSTM layers, tokens, 2 * width), and the state is as in `reference.bilm`.

    `vectors` has one row for each word. A state of one row stands for every sentence.
    """

    def __init__(self, zero: State, backend: Backend | None = None) -> None:
        self.zero, self.backend = zero, backend
        self._opened: tuple[Tensor, State, State] | None = None

    @abstractmethod
    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        """The layers of exactly these tokens, and the final state if that is to be kept."""

    def run_fresh(self, vectors: Tensor, sentences: Sentences, start: State) -> Tensor:
        """Start every sentence from `start`, and return the layers of its tokens without marks.

        The step for the opening mark is then a constant, and the closing one is not needed.
        """
        return self.run(vectors, sentences, self.opened(vectors, start), keep_state=False)[0]

    def opened(self, vectors: Tensor, start: State) -> State:
        """The state after <S> going forward, and after </S> going backward."""
        marks, known = vectors[: END + 1], self._opened
        if known and known[1] is start and torch.equal(known[0], marks):
            return known[2]
        _, final = self.run(marks, Sentences(np.array([START, END]), np.ones(2, np.int64)), start)
        h, c = (
            torch.cat([part[:, :1].chunk(2, dim=2)[0], part[:, 1:].chunk(2, dim=2)[1]], dim=2)
            for part in final
        )
        self._opened = (marks.clone(), start, (h, c))
        return h, c


class ReferenceStack(Stack):
    def __init__(self, weights: StackWeights) -> None:
        super().__init__(zero_state(weights, weights.layers[0][0].projection.dtype))
        self._weights = weights

    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        like = self.zero[0]
        tokens, lengths = (torch.from_numpy(part).to(like.device) for part in sentences)
        h, c = (part.to(like).expand(-1, len(lengths), -1) for part in state)
        return reference.bilm(vectors.to(like)[tokens], lengths, (h, c), self._weights)


def zero_state(weights: StackWeights, dtype: torch.dtype) -> State:
    projection = weights.layers[0][0].projection
    c, h = (
        torch.zeros(len(weights.layers), 1, 2 * size, dtype=dtype, device=projection.device)
        for size in projection.shape
    )
    return h, c


def by_direction(part: Tensor) -> Tensor:
    """From a part of a state to a view of it as the operations take it: (layers, 2, rows, size)."""
    return part.unflatten(2, (2, -1)).transpose(1, 2)


def by_row(part: Tensor) -> Tensor:
    """The inverse of `by_direction`."""
    return part.transpose(1, 2).flatten(2)


class NoLayers(Stack):
    """For a caller that wants only the word vectors."""

    def __init__(self) -> None:
        super().__init__((torch.empty(0, 1, 0), torch.empty(0, 1, 0)))

    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        h, c = (part.expand(-1, len(sentences.lengths), -1) for part in state)
        words = vectors[torch.from_numpy(sentences.tokens)]
        return torch.cat([words, words], dim=1)[None], (h, c)
