"""The uses of a word, or the sentences, whose vectors are nearest to a query's."""

import heapq
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..engine import Engine
from ..engine.batches import SENTENCES_AT_ONCE, groups_of
from ..formats.layout import Layout


class Query(NamedTuple):
    tokens: list[str]
    word: str | None  # without one, whole sentences are compared by their mean vector
    layers: str

    def places(self, tokens: list[str]) -> list[int | None]:
        """What is to be compared in a sentence: some tokens, or None for the whole."""
        if self.word is None:
            return [None] if tokens else []
        word = self.word.casefold()
        return [i for i, token in enumerate(tokens) if token.casefold() == word]

    def direction(self, layers: np.ndarray, place: int | None) -> np.ndarray:
        layout = Layout(self.layers, "mean", "float32", len(layers), layers.shape[2])
        vector = layout.apply(layers if place is None else layers[:, place, None]).ravel()
        return vector / max(np.linalg.norm(vector), 1e-30)


class Neighbor(NamedTuple):
    cosine: float
    line: int  # from 1
    place: int | None
    tokens: list[str]


def nearest(engine: Engine, query: Query, lines: Iterable[list[str]], count: int) -> list[Neighbor]:
    """Nearest first, and among equals the earliest. The corpus is never held whole."""
    return heapq.nsmallest(
        count, _compared(engine, query, lines), key=lambda x: (-x.cosine, x.line, x.place)
    )


def _compared(engine: Engine, query: Query, lines: Iterable[list[str]]) -> Iterator[Neighbor]:
    wanted = query.direction(engine.embed([query.tokens])[0], query.places(query.tokens)[0])
    relevant = ((n, tokens) for n, tokens in enumerate(lines, start=1) if query.places(tokens))
    for some in groups_of(relevant, SENTENCES_AT_ONCE):
        for i, layers in engine.embed_each([tokens for _, tokens in some]):
            line, tokens = some[i]
            for place in query.places(tokens):
                yield Neighbor(float(query.direction(layers, place) @ wanted), line, place, tokens)
