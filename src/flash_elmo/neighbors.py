"""The uses of a word, or the records, whose vectors are nearest to each query's."""

import heapq
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .batches import SENTENCES_AT_ONCE, groups_of
from .characters import TokenLists
from .checkpoints.reopening import reopen
from .checkpoints.sources import label
from .formats.inputs import Input
from .formats.records import Record
from .formats.stored import Stored, description_of, read_stored
from .layout import Layout
from .model import Model, load
from .progress import Progress
from .settings import DEFAULT_MODEL
from .text import Tokenizer
from .text.targets import Selection, Targets, Use

_COMPARED_AT_ONCE = 256
# A record with the place and target of each use. A whole record has one use, without either.
Chosen = tuple[Record, Sequence[tuple[int | None, str]]]


class Point(NamedTuple):
    """A use of a target, or else a whole record by its mean vector."""

    order: int  # of its record
    key: str
    tokens: list[str] | None
    place: int | None
    target: str
    vector: np.ndarray


def named_records(source: Input) -> Iterator[Record]:
    """A line of plain text is known by its number from 1, and any other record by its key."""
    by_line = source.kind() == "text" and not source.split_sentences
    return (x._replace(key=str(x.lines[0])) if by_line else x for x in source.records())


def _whole(records: Iterable[Record]) -> Iterator[Chosen]:
    return ((record, [(None, "")]) for record in records if record.tokens)


def embedded_queries(
    model: Model, queries: list[Record], corpus: Selection | None, layers: str
) -> list[Point]:
    """Each query's first use of each target, or else its mean, in the queries' order."""
    chosen: list[Chosen] = list(_whole(queries))
    if corpus:
        firsts = (_first_uses(corpus.uses_in(query)) for query in queries)
        chosen = [(query, uses) for query, uses in zip(queries, firsts, strict=True) if uses]
    if chosen and (left := len(queries) - len(chosen)):
        missing = sought(corpus.targets if corpus else None)
        warnings.warn(f"{left:,} of the queries have no {missing}, and are left out.", stacklevel=2)
    with Progress.on_terminal("queries", len(chosen)) as progress:
        return sorted(_embedded(model, chosen, layers, progress), key=lambda point: point.order)


def _first_uses(uses: list[Use]) -> list[Use]:
    return sorted({use.target: use for use in reversed(uses)}.values())


def sought(targets: Targets | None) -> str:
    """What a record needs in order to be compared, as it follows "has no" in a message."""
    if targets is None:
        return "tokens"
    if len(targets.names) > 1:
        return "use of any target"
    return f"{'use of the lemma' if targets.by_lemma else 'token'} {targets.names[0]!r}"


def _embedded(
    model: Model, chosen: Iterable[Chosen], layers: str, progress: Progress
) -> Iterator[Point]:
    """The points of a record come together, but the records come in any order."""
    for some in groups_of(enumerate(chosen), SENTENCES_AT_ONCE):
        sentences = [record.tokens for _, (record, _) in some]
        is_pooled = all(place is None for _, (_, uses) in some for place, _ in uses)
        layout = Layout(layers, "mean" if is_pooled else "none", "float32", *model.shape)
        for i, vectors in progress.over(model.embed_each(sentences, layout)):
            order, (record, uses) = some[i]
            for place, target in uses:
                vector = vectors if place is None else vectors[..., place, :].copy()
                yield Point(order, record.key, record.tokens, place, target, vector)


class TextCorpus:
    """A file of sentences or proteins, which is embedded as it is searched."""

    def __init__(self, source: Input, layers: str | None) -> None:
        self.source, self.layers, self.is_protein = source, layers or "average", source.is_protein

    def open_model(
        self, given: str | None, device: str, precision: str | None, warm_up: TokenLists
    ) -> Model:
        model = load(given or DEFAULT_MODEL, device, precision=precision, softmax=False)
        if warm_up:
            model.warm_up(warm_up)
        return model

    def advice(self) -> str:
        return ""

    def select(self, model: Model, targets: Targets, progress: Progress) -> Selection[Record]:
        return Selection(targets, progress.over(named_records(self.source)))

    def points(
        self, model: Model, selection: Selection | None, progress: Progress
    ) -> Iterator[Point]:
        chosen = selection or _whole(named_records(self.source))
        return _embedded(model, chosen, self.layers, progress)


class StoredUse(NamedTuple):
    """A stored vector as a sentence of one word, so that a `Selection` can count and sample it."""

    tokens: list[str]
    lemmas: list[str]
    parts_of_speech: list[str]
    point: Point


class StoredVectors:
    """An output of `embed`, and what it takes to make the queries' vectors in the same way."""

    def __init__(self, path: Path, layers: str | None) -> None:
        self.path, self.description = path, description_of(path)
        self.tokenizer = Tokenizer.stored_in(self.description, path)
        stored = self.description["layers"]
        if stored != "all" and layers not in (None, stored):
            raise ValueError(f"{path} has only --layers {stored}.")
        self.layers = (layers or "average") if stored == "all" else stored

    @property
    def is_protein(self) -> bool:
        return self.description["input_format"] == "fasta" or "residues" in self.description

    @property
    def language(self) -> str | None:
        """The language by whose rules targets match in letter case."""
        return self.description.get("targets_language") or self.tokenizer.language

    def open_model(
        self, given: str | None, device: str, precision: str | None, warm_up: TokenLists
    ) -> Model:
        """The stored model at the stored precision, unless the user gives others."""
        stored = self.description
        earlier = json.loads(stored.get("warm_up", "[]"))
        if warm_up and warm_up != earlier:
            raise ValueError(f"{self.path} was not made with this warm-up. Leave out --warm-up.")
        if precision is None and stored["device"] == device.partition(":")[0]:
            precision = stored["precision"]  # which another kind of device may not have
        source = given or stored["model"]
        model = reopen(
            source,
            stored["model_sha256"],
            lambda x: load(x, device, precision=precision, softmax=False, sha256=True),
            download=given is not None,  # A file must not choose what is downloaded.
        )
        if model is None:
            raise ValueError(
                f"{self.path} was made by another model than {label(source)} is now. "
                f"Give --model the one that was called {label(stored['model'])}."
            )
        if earlier:
            model.warm_up(earlier)
        return model

    def check(self, targets: Targets | None) -> None:
        """Refuse a search that these vectors cannot answer."""
        stored, has_lemmas = self.description, self.description.get("targets") == "lemmas"
        if targets and stored["pool"] != "none":
            raise ValueError(f"{self.path} is pooled, so it has no vectors for a word's uses.")
        if targets and targets.by_lemma and not has_lemmas:
            raise ValueError(f"{self.path} has no lemmas. Give --word, or embed with --lemma.")
        if not targets and "words" in stored:
            raise ValueError(f"{self.path} has only some words. {self.advice()}")

    def advice(self) -> str:
        """Which targets to ask for, if only some were stored."""
        if "words" not in self.description:
            return ""
        flag = "--lemma" if self.description.get("targets") == "lemmas" else "--word"
        if (words := self.description["words"]).startswith("sha256:"):
            return f"Give {flag} one of the targets that `embed` was given."
        return f"Give {flag} one of: {words}"

    def select(self, model: Model, targets: Targets, progress: Progress) -> Selection[StoredUse]:
        return Selection(targets, self._uses(model, targets, progress))

    def points(
        self, model: Model, selection: Selection | None, progress: Progress
    ) -> Iterator[Point]:
        if selection:
            return (use.point for use, _ in selection)
        return self._means(model, progress)

    def _means(self, model: Model, progress: Progress) -> Iterator[Point]:
        for order, row, vectors, layout in self._rows(model, progress):
            if vectors.any():  # A record without tokens has no vectors, or zeros.
                yield Point(order, row.key, row.tokens, None, "", layout.apply(vectors))

    def _uses(self, model: Model, targets: Targets, progress: Progress) -> Iterator[StoredUse]:
        for order, row, vectors, layout in self._rows(model, progress):
            if row.tokens is None:
                raise ValueError(
                    "--word needs the tokens, which were not stored. Run `embed` again with --word."
                )
            places = row.places or range(len(row.tokens))
            if vectors.shape[1] != len(places):
                raise ValueError(
                    f"The tokens of record {row.key} cannot be recovered, because one has a space "
                    "and an earlier flash-elmo stored them. Run `embed` again."
                )
            forms = [row.tokens[place] for place in places]
            names = (row.targets or []) if targets.by_lemma else forms
            # A token that was stored for two lemmas is one use of a word.
            found = {(places[i], target): i for i, target in targets.uses_among(names)}
            for (place, target), i in found.items():
                vector = layout.apply(vectors[:, i, None])
                point = Point(order, row.key, row.tokens, place, target, vector)
                yield StoredUse([forms[i]], [target], [""], point)

    def _rows(
        self, model: Model, progress: Progress
    ) -> Iterator[tuple[int, Stored, np.ndarray, Layout]]:
        """Each row with its vectors as (layers, tokens, width), and how to make a point of them."""
        depth, width = model.shape
        has_all = self.description["layers"] == "all"
        layout = Layout(self.layers if has_all else "0", "mean", "float32", depth, width)
        for order, row in enumerate(progress.over(read_stored(self.path, self.description))):
            yield order, row, row.vectors.reshape(depth if has_all else 1, -1, width), layout


def nearest(
    queries: list[Point], points: Iterable[Point], count: int
) -> list[list[tuple[float, Point]]]:
    """For each query, the nearest points of the same target, with their cosines.

    The highest cosine comes first, and among equals the earliest. Points are not held.
    """
    wanted, targets = _directions(queries), np.array([query.target for query in queries])
    best: list[list[tuple[float, int, int, Point]]] = [[] for _ in queries]
    floors = np.full((len(queries), 1), -2.0)  # below any cosine
    for some in groups_of(points, _COMPARED_AT_ONCE):
        # Rounding hides the order of the sums, so that equal vectors stay equals.
        cosines = (wanted @ _directions(some).T).astype(np.float32)
        cosines[targets[:, None] != np.array([point.target for point in some])] = -np.inf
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
