"""The words that could stand in one place of a sentence.

A candidate is judged by the whole sentence that it makes. Until a direction reaches the place, its
predictions are the same for every candidate, so only the later ones are computed.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..arrays import Array, State, concatenate, like, take, to_numpy
from ..batches import BATCH_TOKENS, SENTENCES_AT_ONCE, check_size, groups_of
from ..characters import END, MARKS, START, TokenLists
from ..checkpoints.softmax import SPECIAL
from ..engine.sentences import from_tokens
from ..engine.states import States
from ..settings import TOP
from .output import own_precision
from .scoring import LanguageModel, check_unknown, joined, top_states

Ranking = list[tuple[str, float]]

MAX_PREDICTIONS = 2_000_000  # for one place. They take `mini` some minutes on one core.
_OPENING, _CLOSING = MARKS
_ROWS_OF_LOGITS = 32  # They take 100 MB with the published vocabulary.


class Use(NamedTuple):
    tokens: list[str]
    place: int

    def marked(self) -> "Use":
        return Use([_OPENING, *self.tokens, _CLOSING], self.place + 1)

    def filled(self, word: str) -> "Use":
        return Use([*self.tokens[: self.place], word, *self.tokens[self.place + 1 :]], self.place)


class Round(NamedTuple):
    """The best candidates so far go on, and predict the tokens up to `reach` from the place."""

    candidates: int
    reach: int


class TooMuchWork(ValueError):
    def __init__(self, index: int, problem: str) -> None:
        super().__init__(index, problem)
        self.index, self.problem = index, problem

    def __str__(self) -> str:
        return f"sentences[{self.index}] {self.problem}"


def with_marks_between(sentences: TokenLists, place: int) -> Use:
    """A text as one sequence, as `score` reads it. `place` counts the sentences' own tokens."""
    earlier = sum(end <= place for end in accumulate(map(len, sentences)))
    return Use(joined(sentences), place + 2 * earlier)


def finalists(candidates: int, top: int) -> int:
    """How many of the model's own candidates are read to both ends of the sentence."""
    tried, enough = max(candidates, top), max(4 * top, 4 * TOP, candidates * 8 // 100)
    return enough if tried > 1.5 * enough else tried  # Dropping only a few would save no time.


def rankings(
    model: LanguageModel,
    sentences: TokenLists,
    positions: Iterable[int],
    top: int | None,
    candidates: int | Iterable[str],
    unknown: str,
) -> Iterator[Ranking]:
    """Check the arguments of `Model.fill` at once, and give each sentence's ranking in turn."""
    uses = _checked_uses(sentences, positions)
    top = None if top is None else check_size(top, "top")
    check_unknown(unknown)
    model = replace(model, engine=replace(model.engine, states=States()))
    if np.iterable(candidates):
        words = _checked_words(candidates)
        _check_work(uses, len(words))
        return (ranking[:top] for ranking in _rank_given(model, uses, words, unknown))
    if not isinstance(candidates, Integral) or candidates < 0:
        raise ValueError(f"candidates must be a whole number from 0, not {candidates!r}.")
    count, top = min(int(candidates), len(model.vocabulary)), top or TOP
    expected = zip(uses, _expected(model, uses), strict=True)
    if not count:
        return (_rank_vocabulary(model, logits, top) for _, logits in expected)
    _check_work(uses, min(finalists(count, top), len(model.vocabulary)))
    return (_rank_in_rounds(model, use, logits, count, top) for use, logits in expected)


def _rank_vocabulary(model: LanguageModel, logits: np.ndarray, top: int) -> Ranking:
    if not len(ids := _best(logits, top)):
        return []
    weights = np.exp(logits - logits[ids[0]])
    shares = weights[ids] / weights.sum(dtype=np.float64)
    return [(model.vocabulary.words[i], float(x)) for i, x in zip(ids, shares, strict=True)]


def _rank_in_rounds(
    model: LanguageModel, use: Use, logits: np.ndarray, candidates: int, top: int
) -> Ranking:
    """Nearby tokens say the most about a candidate, so the hopeless ones can be dropped early."""
    ids = _best(logits, max(candidates, top))
    words = np.array([model.vocabulary.words[i] for i in ids], object)
    totals = 2 * logits[ids].astype(np.float64)
    marked, last, reached = use.marked(), finalists(candidates, top), 0
    rounds = [Round(last, len(marked.tokens))]
    if last < len(words):
        rounds[:0] = Round(len(words), 1), Round(max(last, math.ceil(0.3 * len(words))), 3)
    for count, reach in rounds:
        kept = (-totals).argsort(kind="stable")[:count]
        words, totals = words[kept], totals[kept]
        window, start = _window(model, marked, reach)
        totals += _log_probabilities(model, list(map(window.filled, words)), start, reached + 1)
        reached = reach
    return _ranked(list(words), totals)[:top]


def _rank_given(
    model: LanguageModel, uses: list[Use], words: list[str], unknown: str
) -> Iterator[Ranking]:
    """Several uses share their batches, since each may have few words."""
    spelling = 2 * model.spelling_terms(words, model.vocabulary.ids(words), unknown)
    filled = chain.from_iterable(map(use.marked().filled, words) for use in uses)
    longest = max((len(use.tokens) for use in uses), default=1)
    at_once = min(SENTENCES_AT_ONCE, math.ceil(4 * BATCH_TOKENS / longest))
    totals = chain.from_iterable(
        _log_probabilities(model, some, model.engine.start(), nearest=0)
        for some in groups_of(filled, at_once)
    )
    return (_ranked(words, spelling + own) for own in groups_of(totals, len(words)))


def _ranked(words: list[str], totals: np.ndarray) -> Ranking:
    """`totals` are the two directions' log-probabilities together, so half of one is their mean."""
    weights = np.exp((totals - totals.max(initial=-np.inf)) / 2)
    shares = (weights / weights.sum()).tolist()
    return sorted(zip(words, shares, strict=True), key=lambda pair: -pair[1])


def _best(logits: np.ndarray, count: int) -> np.ndarray:
    """The likeliest words that may be offered, in order."""
    count = min(count, len(logits))
    ids = np.sort(logits.argpartition(-count)[-count:])
    ids = ids[logits[ids] != -np.inf]
    return ids[(-logits[ids]).argsort(kind="stable")]


def _expected(model: LanguageModel, uses: list[Use]) -> Iterator[np.ndarray]:
    """For each place, the mean of the two directions' logits, or -inf for a word not to offer.

    The directions share the output layer, so those are the logits of the mean of their states.
    """
    for some in groups_of(uses, SENTENCES_AT_ONCE):
        states = _mean_states(model, some)
        for first in range(0, len(some), _ROWS_OF_LOGITS):
            rows = slice(first, first + _ROWS_OF_LOGITS)
            every = model.output.logits(like(model.engine.stack.zero[0], states[rows]))
            for (tokens, place), logits in zip(some[rows], every, strict=True):
                logits[: len(SPECIAL)] = -np.inf
                logits[model.vocabulary.ids_in_any_case(tokens[place])] = -np.inf
                yield logits


def _mean_states(model: LanguageModel, uses: list[Use]) -> np.ndarray:
    """Of the two directions, just before each reads the place. A sentence runs once."""
    by_sentence: dict[tuple[str, ...], list[int]] = {}
    for i, use in enumerate(uses):
        by_sentence.setdefault(tuple(use.tokens), []).append(i)
    groups = list(by_sentence.values())
    sentences = [uses[group[0]].tokens for group in groups]
    means: dict[int, np.ndarray] = {}
    for numbers, forward, backward in top_states(model.engine, sentences):
        rows: dict[int, int] = {}
        first = 1  # The opening mark comes first.
        for n in numbers:
            rows |= {i: first + uses[i].place for i in groups[n]}
            first += len(sentences[n]) + 2
        places = np.array(list(rows.values()))
        both = take(forward, places - 1, axis=0) + take(backward, places + 1, axis=0)
        means.update(zip(rows, to_numpy(both) / 2, strict=True))
    return np.stack([means[i] for i in range(len(uses))])


def _window(model: LanguageModel, use: Use, reach: int) -> tuple[Use, State]:
    """The tokens within reach of the place, and the state in which each direction meets them."""
    first, end = max(use.place - reach, 0), use.place + reach + 1
    outside = [use.tokens[:first], use.tokens[end:]]
    state = model.engine.start()
    if any(outside):
        h, c = map(_from_both_sides, _run(model, outside, state, keep_state=True)[1])
        state = h, c
    return Use(use.tokens[first:end], use.place - first), state


def _from_both_sides(part: Array) -> Array:
    """The forward half of a state's first row, and the backward half of its second."""
    size = part.shape[2] // 2
    return concatenate([part[:, :1, :size], part[:, 1:, size:]], axis=2)


def _log_probabilities(
    model: LanguageModel, uses: list[Use], start: State, nearest: int
) -> np.ndarray:
    """For each use, the sum of what each direction predicts at least this far past the place."""
    totals = np.zeros(len(uses))
    for numbers in model.engine.batches([use.tokens for use in uses]):
        batch = [uses[i].tokens for i in numbers]
        lengths = np.array(list(map(len, batch)))
        owners = np.repeat(np.arange(len(batch)), lengths)
        places = lengths.cumsum() - lengths + [uses[i].place for i in numbers]
        distances = np.arange(len(owners)) - places[owners]
        # As in training, a direction does not predict the mark at which it enters a sentence.
        ids = model.vocabulary.ids(chain.from_iterable(batch))
        after = np.flatnonzero((distances >= nearest) & (ids != START))
        before = np.flatnonzero((distances <= -nearest) & (ids != END))
        if not len(predicted := np.concatenate([after, before])):
            continue
        top = _run(model, batch, start, keep_state=False)[0][-1]
        width = top.shape[1] // 2
        sides = take(top, after - 1, axis=0)[:, :width], take(top, before + 1, axis=0)[:, width:]
        terms = model.log_probabilities(concatenate(sides, axis=0), ids[predicted])
        totals[numbers] = np.bincount(owners[predicted], terms, len(batch))
    return totals


def _run(
    model: LanguageModel, batch: TokenLists, start: State, keep_state: bool
) -> tuple[Array, State]:
    """The layers of exactly these tokens, with no marks added, and their final states."""
    words, sentences = from_tokens(batch, model.engine.spell)
    with own_precision(model.engine.stack.backend):
        return model.engine.stack.run(model.engine.encoder(words), sentences, start, keep_state)


def _checked_words(given: Iterable[str]) -> list[str]:
    if isinstance(given, str | bytes):
        raise TypeError(f"candidates must be a number or a list of words, not {given!r}.")
    words = list(given)
    for word in words:
        if not isinstance(word, str) or word.split() != [word]:
            raise ValueError(f"Each of the candidates must be one token, but one is {word!r}.")
    if not words:
        raise ValueError("candidates has no words.")
    return list(dict.fromkeys(map(str, words)))


def _checked_uses(sentences: TokenLists, positions: Iterable[int]) -> list[Use]:
    if isinstance(positions, str) or not isinstance(positions, Iterable):
        raise TypeError("positions must be a list, with a token's index for each sentence.")
    places = list(positions)
    if len(places) != len(sentences):
        raise ValueError(f"There are {len(sentences)} sentences, but {len(places)} positions.")
    for i, (place, size) in enumerate(zip(places, map(len, sentences), strict=True)):
        if not isinstance(place, Integral) or not -size <= int(place) < size:
            raise ValueError(f"positions[{i}] is {place!r}, but its sentence has {size} tokens.")
    return [Use(x, int(place) % len(x)) for x, place in zip(sentences, places, strict=True)]


def _check_work(uses: list[Use], candidates: int) -> None:
    """`candidates` are those that are read to both ends of the sentence."""
    for i, use in enumerate(uses):
        if candidates * len(use.tokens) > MAX_PREDICTIONS:
            raise TooMuchWork(
                i,
                f"has {len(use.tokens):,} tokens, so {candidates:,} candidates would take more "
                f"than {MAX_PREDICTIONS:,} predictions in one place. Give a shorter sentence or "
                "fewer candidates, or set candidates to 0.",
            )
