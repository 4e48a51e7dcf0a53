"""The uses of a word, or the records, whose vectors are nearest to each query's."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .batches import SENTENCES_AT_ONCE, groups_of
from .characters import TokenLists
from .files.lines import Record
from .formats.stored import Stored
from .layout import Layout
from .progress import HIDDEN, Progress
from .text.chosen import ChosenWords

_COMPARED_AT_ONCE = 256
EmbedEach = Callable[[TokenLists, Layout], Iterator[tuple[int, np.ndarray]]]


class Point(NamedTuple):
    """A use of the word, or else a whole record by its mean vector."""

    order: int  # of its record
    key: str
    tokens: list[str] | None
    place: int | None
    vector: np.ndarray


def embedded_points(
    embed_each: EmbedEach,
    records: Iterable[Record],
    word: ChosenWords | None,
    layout: Layout,
    progress: Progress = HIDDEN,
) -> Iterator[Point]:
    """Only the records that have a point are embedded. They come out in any order."""

    def with_places() -> Iterator[tuple[int, Record, Sequence[int | None]]]:
        for order, record in enumerate(records):
            places = word.places(record.tokens) if word else (None,)
            if record.tokens and places:
                yield order, record, places
            else:
                progress.advance()

    for some in groups_of(with_places(), SENTENCES_AT_ONCE):
        for i, vectors in progress.over(embed_each([x.tokens for _, x, _ in some], layout)):
            order, record, found = some[i]
            for place in found:
                vector = layout.apply(vectors if place is None else vectors[:, place, None])
                yield Point(order, record.key, record.tokens, place, vector)


def stored_points(
    records: Iterable[Stored], word: ChosenWords | None, stored: Layout, layers: str
) -> Iterator[Point]:
    """`layers` are those that were stored, unless all were."""
    layout = replace(stored, layers=layers if stored.layers == "all" else "0", pool="mean")
    layout = replace(layout, dtype="float32")
    for order, (key, array, tokens, places, *_) in enumerate(records):
        vectors = array.reshape(stored.depth if stored.layers == "all" else 1, -1, stored.width)
        if word and tokens is not None:
            rows = {place: row for row, place in enumerate(places or range(len(tokens)))}
            if vectors.shape[1] != len(rows):
                raise ValueError(
                    f"The tokens of record {key} cannot be recovered, because one has a space and "
                    "an earlier flash-elmo stored them. Run `embed` again."
                )
            for place in word.places(tokens):
                yield Point(order, key, tokens, place, layout.apply(vectors[:, rows[place], None]))
        elif word:
            raise ValueError(
                "--word needs the tokens, which were not stored. Run `embed` again with --word."
            )
        elif vectors.any():  # a record without tokens has none, or zeros
            yield Point(order, key, tokens, None, layout.apply(vectors))


def nearest(
    queries: list[Point], points: Iterable[Point], count: int
) -> list[list[tuple[float, Point]]]:
    """Each query's cosines: highest first, and among equals the earliest. Points are not held."""
    wanted = _directions(queries)
    best: list[list[tuple[float, int, int, Point]]] = [[] for _ in queries]
    floors = np.full((len(queries), 1), -np.inf)
    for some in groups_of(points, _COMPARED_AT_ONCE):
        # Rounding hides the order of the sums, so that equal vectors stay equals.
        cosines = (wanted @ _directions(some).T).astype(np.float32)
        some = [point._replace(vector=np.empty(0)) for point in some]
        if len(some) > count:
            floors = np.maximum(floors, np.partition(cosines, -count)[:, -count, None])
        for row, i in zip(*np.nonzero(cosines >= floors), strict=True):
            heap, point = best[row], some[i]
            entry = float(cosines[row, i]), -point.order, -(point.place or 0), point
            (heapq.heappush if len(heap) < count else heapq.heappushpop)(heap, entry)
            if len(heap) == count:
                floors[row] = max(floors[row, 0], heap[0][0])
    return [[(cosine, point) for cosine, *_, point in sorted(x, reverse=True)] for x in best]


def _directions(points: list[Point]) -> np.ndarray:
    vectors = np.stack([point.vector.ravel() for point in points]).astype(np.float64)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
