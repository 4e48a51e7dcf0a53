"""The LSTM layers over a batch, from a given state, on any backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array, State, concatenate, take
from ..characters import END, START
from .cache import RowCache
from .selection import Selection
from .sentences import Sentences

if TYPE_CHECKING:
    from ..backends.base import Backend

_MARKS = Sentences(np.array([START, END]), np.ones(2, np.int64))  # each a sentence by itself


class _Opened(NamedTuple):
    marks: Array
    start: State
    state: State


class Stack(ABC):
    """Layers are (1 + LSTM layers, tokens, 2 * width), and the state is as in `reference.bilm`.

    `vectors` has one row for each word. A state of one row stands for every sentence, and only as
    many layers run as the state has. Arrays and tensors are both taken, and the results are of
    the kind of `zero`.
    """

    caches: Sequence[RowCache] = ()

    def __init__(self, zero: State, backend: "Backend") -> None:
        self.zero, self.backend = zero, backend
        self._opened: dict[int, _Opened] = {}  # by the number of layers

    @abstractmethod
    def run(
        self, vectors: Array, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Array, State]:
        """The layers of exactly these tokens, and the final state if that is to be kept."""

    def run_selected(
        self,
        vectors: Array,
        sentences: Sentences,
        state: State,
        selection: Selection,
        keep_state: bool = False,
    ) -> tuple[Array, State]:
        """As `run`, but it gives only what is selected. Here that is taken from all the layers."""
        if len(state[0]):
            layers, state = self.run(vectors, sentences, state, keep_state)
        else:
            words = take(vectors, sentences.tokens, axis=0)
            layers = concatenate([words, words], axis=1)[None]
        if selection.layers:
            layers = layers[selection.layers.start : selection.layers.stop]
        if not selection.pooled:
            return layers, state
        sums = self.backend.zero_sums(len(layers), len(sentences.lengths) + 1, layers.shape[2])
        for to, layer in zip(sums, layers, strict=True):
            self.backend.add_rows(to, selection.sums_for(sentences), layer, np.arange(len(layer)))
        return sums[:, :-1], state

    def opened(self, vectors: Array, start: State) -> State:
        """The state after <S> going forward, and after </S> going backward.

        It is the same for every sentence that starts from `start`, so it is computed once.
        """
        if not len(start[0]):
            return start
        marks, known = vectors[: END + 1], self._opened.get(len(start[0]))
        if known and known.start is start and (known.marks == marks).all():
            return known.state
        h, c = map(_after_opening, self.run(marks, _MARKS, start)[1])
        self._opened[len(h)] = _Opened(take(vectors, _MARKS.tokens, axis=0), start, (h, c))
        return h, c


def _after_opening(part: Array) -> Array:
    size = part.shape[2] // 2
    return concatenate([part[:, START, None, :size], part[:, END, None, size:]], axis=2)


def by_direction(part: Array) -> Array:
    """From a part of a state to the form that the operations take: (layers, 2, rows, size)."""
    layers, rows, both = part.shape
    return part.reshape(layers, rows, 2, both // 2).swapaxes(1, 2)


def by_row(part: Array) -> Array:
    """The inverse of `by_direction`."""
    layers, _, rows, size = part.shape
    return part.swapaxes(1, 2).reshape(layers, rows, 2 * size)


def with_rows(part: Array, rows: int) -> Array:
    """A part of a state, with its row repeated if it has only one."""
    return part if part.shape[1] == rows else take(part, np.zeros(rows, np.int64), axis=1)
