"""The words that could stand in one place of a sentence."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from ..characters import TokenLists
from ..checkpoints.softmax import SPECIAL
from ..engine import Engine
from ..engine.states import States
from .scoring import LanguageModel, top_states

Ranking = list[tuple[str, float]]


def fill(model: LanguageModel, tokens: list[str], place: int, top: int, candidates: int) -> Ranking:
    """The likeliest other words at this place, each with its share among the candidates.

    The candidates are the words that both directions expect there. Each is then judged by the
    whole sentence that it makes, so that what follows from it counts too.
    """
    engine, vocabulary = _stateless(model), model.softmax.vocabulary
    forward, backward = top_states(engine, [tokens])  # the opening mark shifts each place by one
    sides = torch.stack([forward[place], backward[place + 2]])
    expected = model.softmax.log_probabilities(sides).sum(0).cpu()
    own, ids = tokens[place].casefold(), []
    for i in expected.argsort(descending=True, stable=True).tolist():
        if i >= len(SPECIAL) and vocabulary.words[i].casefold() != own:
            ids.append(i)
            if len(ids) == max(top, candidates):
                break
    words = [vocabulary.words[i] for i in ids]
    filled = [[*tokens[:place], word, *tokens[place + 1 :]] for word in words]
    totals = expected[ids] + torch.tensor(list(_beyond(model, filled, place)), dtype=torch.float64)
    shares = (totals / 2).softmax(0).tolist()
    return sorted(zip(words, shares, strict=True), key=lambda pair: -pair[1])[:top]


def _beyond(model: LanguageModel, filled: TokenLists, place: int) -> Iterator[float]:
    """The log-probability of what each direction predicts once it has read the candidate.

    Until then the candidates are alike: the engine takes those steps once, and their predictions
    would add the same to every total.
    """
    engine = _stateless(model)
    for numbers in engine.batches(filled):  # in order, since all have one length
        batch = [filled[i] for i in numbers]
        rows = len(batch), -1
        forward, backward = (x.unflatten(0, rows) for x in top_states(engine, batch))
        ids = torch.from_numpy(model.softmax.vocabulary.marked_ids(batch)).view(rows)
        states = torch.cat([forward[:, place + 1 : -1], backward[:, 1 : place + 2]], dim=1)
        targets = torch.cat([ids[:, place + 2 :], ids[:, : place + 1]], dim=1).to(states.device)
        found = model.log_probabilities(states.flatten(0, 1), targets.flatten())
        yield from found.reshape(rows).sum(1)


def _stateless(model: LanguageModel) -> Engine:
    return replace(model.engine, states=States(start=model.engine.states.start))
