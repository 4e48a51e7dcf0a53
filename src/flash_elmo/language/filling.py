"""The words that could stand in one place of a sentence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..arrays import concatenate
from ..characters import TokenLists
from ..checkpoints.softmax import SPECIAL
from ..engine.batches import groups_of
from ..engine.states import States
from .scoring import LanguageModel, top_states

Ranking = list[tuple[str, float]]


def fill(model: LanguageModel, tokens: list[str], place: int, top: int, candidates: int) -> Ranking:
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


def rank(
    model: LanguageModel, sentences: TokenLists, places: list[int], words: list[str]
) -> Iterator[Ranking]:
    """The caller's own words at each sentence's place. The sentences share their batches."""
    uses = zip(sentences, places, strict=True)
    filled = (_with_word(tokens, place, word) for tokens, place in uses for word in words)
    totals = (score.forward + score.backward for score in _stateless(model).scores(filled))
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
