"""The words that could stand in one place of a sentence."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral

import numpy as np

from ..arrays import concatenate
from ..batches import check_size, groups_of
from ..characters import TokenLists
from ..checkpoints.softmax import SPECIAL
from ..engine.states import States
from ..settings import MAX_FILL_TOKENS, TOP
from .scoring import LanguageModel, check_unknown, summed, top_states

Ranking = list[tuple[str, float]]


def rankings(
    model: LanguageModel,
    sentences: TokenLists,
    positions: Iterable[int],
    top: int | None,
    candidates: int | Iterable[str],
    unknown: str,
) -> Iterator[Ranking]:
    """Check the arguments of `Model.fill` at once, and give each sentence's ranking in turn."""
    places = _places(sentences, positions)
    top = None if top is None else check_size(top, "top")
    check_unknown(unknown)
    if isinstance(candidates, Iterable):
        ranked = _rank(model, sentences, places, _candidate_words(candidates), unknown)
        return (ranking[:top] for ranking in ranked)
    sizes = top or TOP, check_size(candidates, "candidates")
    return (_fill(model, x, at, *sizes) for x, at in zip(sentences, places, strict=True))


def _fill(
    model: LanguageModel, tokens: list[str], place: int, top: int, candidates: int
) -> Ranking:
    """The likeliest other words at this place, each with its share among the candidates.

    The candidates are the words that both directions expect there. Each is then judged by the
    whole sentence that it makes, so that what follows from it counts too.
    """
    model, vocabulary = _stateless(model), model.vocabulary
    forward, backward = top_states(model.engine, [tokens])  # the opening mark shifts each place
    sides = concatenate([forward[place, None], backward[place + 2, None]], axis=0)
    expected = model.output.logits(sides).sum(axis=0, dtype=np.float64)
    present, ids = tokens[place].casefold(), []
    for i in (-expected).argsort(kind="stable").tolist():
        if i >= len(SPECIAL) and vocabulary.words[i].casefold() != present:
            ids.append(i)
            if len(ids) == max(top, candidates):
                break
    words = [vocabulary.words[i] for i in ids]
    filled = [_with_word(tokens, place, word) for word in words]
    return _ranked(words, expected[ids] + list(_beyond(model, filled, place)))[:top]


def _rank(
    model: LanguageModel, sentences: TokenLists, places: list[int], words: list[str], unknown: str
) -> Iterator[Ranking]:
    """The caller's own words at each sentence's place. The sentences share their batches."""
    uses = zip(sentences, places, strict=True)
    filled = ([_with_word(tokens, place, word)] for tokens, place in uses for word in words)
    scores = map(summed, _stateless(model).token_scores(filled, unknown))
    totals = (score.forward + score.backward for score in scores)
    return (_ranked(words, np.array(own)) for own in groups_of(totals, len(words)))


def _stateless(model: LanguageModel) -> LanguageModel:
    return replace(model, engine=replace(model.engine, states=States()))


def _with_word(tokens: list[str], place: int, word: str) -> list[str]:
    return [*tokens[:place], word, *tokens[place + 1 :]]


def _ranked(words: list[str], totals: np.ndarray) -> Ranking:
    """`totals` are the two directions' log-probabilities together, so half of one is their mean."""
    weights = np.exp((totals - totals.max(initial=-np.inf)) / 2)
    shares = (weights / weights.sum()).tolist()
    return sorted(zip(words, shares, strict=True), key=lambda pair: -pair[1])


def _beyond(model: LanguageModel, filled: TokenLists, place: int) -> Iterator[float]:
    """The log-probability of what each direction predicts once it has read the candidate.

    Until then the candidates are alike: the engine takes those steps once, and their predictions
    would add the same to every total.
    """
    for numbers in model.engine.batches(filled):  # in order, since all have one length
        batch = [filled[i] for i in numbers]
        ids = model.vocabulary.marked_ids(batch).reshape(len(batch), -1)
        forward, backward = (x.reshape(*ids.shape, -1) for x in top_states(model.engine, batch))
        states = concatenate([forward[:, place + 1 : -1], backward[:, 1 : place + 2]], axis=1)
        targets = np.concatenate([ids[:, place + 2 :], ids[:, : place + 1]], axis=1)
        found = model.log_probabilities(states.reshape(targets.size, -1), targets.ravel())
        yield from found.reshape(targets.shape).sum(axis=1)


def _candidate_words(given: Iterable[str]) -> list[str]:
    if isinstance(given, str | bytes):
        raise TypeError(f"candidates must be a number or a list of words, not {given!r}.")
    words = list(given)
    for word in words:
        if not isinstance(word, str) or word.split() != [word]:
            raise ValueError(f"Each of the candidates must be one token, but one is {word!r}.")
    if not words:
        raise ValueError("candidates has no words.")
    return list(dict.fromkeys(map(str, words)))


def _places(sentences: TokenLists, positions: Iterable[int]) -> list[int]:
    if isinstance(positions, str) or not isinstance(positions, Iterable):
        raise TypeError("positions must be a list, with a token's index for each sentence.")
    places = list(positions)
    if len(places) != len(sentences):
        raise ValueError(f"There are {len(sentences)} sentences, but {len(places)} positions.")
    for i, (place, size) in enumerate(zip(places, map(len, sentences), strict=True)):
        if not isinstance(place, Integral) or not -size <= int(place) < size:
            raise ValueError(f"positions[{i}] is {place!r}, but its sentence has {size} tokens.")
        if size - 1 > MAX_FILL_TOKENS:
            raise ValueError(
                f"sentences[{i}] has more than {MAX_FILL_TOKENS} tokens around its position. "
                "Give a shorter one."
            )
    return [int(place) % len(tokens) for place, tokens in zip(places, sentences, strict=True)]
