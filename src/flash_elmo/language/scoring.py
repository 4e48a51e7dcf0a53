"""A model with its softmax: the probabilities of sentences, and of words for a blank."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import Settings
from ..checkpoints.softmax import SOFTMAX, SPECIAL, UNKNOWN, Softmax
from ..checkpoints.sources import Source, label, read_with_softmax
from ..engine import Engine, open_engine
from ..engine.batches import SENTENCES_AT_ONCE, groups_of
from ..weights import map_tensors

_LOGITS_AT_ONCE = 1 << 22  # 16 MB, which stays in the cache
_CANDIDATES = 500  # for a blank


class Score(NamedTuple):
    """Natural logarithms of probabilities, and how many predictions each is the sum of."""

    forward: float = 0
    backward: float = 0
    predictions: int = 0
    unknown: int = 0  # the tokens that were predicted as <UNK>

    def plus(self, other: "Score") -> "Score":
        sums: list[Any] = [ours + theirs for ours, theirs in zip(self, other, strict=True)]
        return Score(*sums)

    def perplexities(self) -> tuple[float, float]:
        forward, backward = np.exp(-np.array(self[:2]) / self.predictions)
        return forward, backward


class LanguageModel(NamedTuple):
    engine: Engine
    softmax: Softmax

    @staticmethod
    def load(
        source: Source, device: torch.device, stateful: bool, settings: Settings
    ) -> "LanguageModel":
        weights, softmax = read_with_softmax(source)
        if softmax is None:
            raise ValueError(
                f"{label(source)} has no {SOFTMAX}, so it cannot predict words. Give a folder that "
                "`flash-elmo train` wrote: with --from, that adds a softmax to any model."
            )
        engine = open_engine(weights, device, settings, stateful)
        return LanguageModel(engine, map_tensors(lambda x: x.to(device), softmax))

    def scores(self, sentences: Iterable[list[str]]) -> Iterator[Score]:
        """Each direction predicts every token, and the mark at which it leaves the sentence."""
        for some in groups_of(sentences, SENTENCES_AT_ONCE):
            found: dict[int, Score] = {}
            for numbers in self.engine.batches(some):
                found.update(zip(numbers, self._scores([some[i] for i in numbers]), strict=True))
            yield from (found[i] for i in range(len(some)))

    def total(self, sentences: Iterable[list[str]]) -> Score:
        return reduce(Score.plus, self.scores(sentences), Score())

    def fill(self, before: list[str], after: list[str], count: int) -> list[tuple[str, float]]:
        """The likeliest words between these tokens, each with its share among the candidates.

        The candidates are the words that both directions expect there. Each is then judged by the
        whole sentence that it makes, so that what follows from it counts too.
        """
        forward, backward = self._top_states([[*before, SPECIAL[UNKNOWN], *after]])
        sides = torch.stack([forward[len(before)], backward[len(before) + 2]])
        expected = self.softmax.log_probabilities(sides).sum(0)[len(SPECIAL) :]
        best = expected.argsort(descending=True, stable=True)[: max(count, _CANDIDATES)]
        words = [self.softmax.vocabulary.words[len(SPECIAL) + i] for i in best.tolist()]
        scores = self.scores([*before, word, *after] for word in words)
        shares = torch.tensor([(s.forward + s.backward) / 2 for s in scores]).softmax(0)
        return sorted(zip(words, shares.tolist(), strict=True), key=lambda pair: -pair[1])[:count]

    def _top_states(self, batch: list[list[str]]) -> tuple[Tensor, ...]:
        return self.engine.marked_layers(*self.engine.read(batch))[-1].float().chunk(2, dim=1)

    def _scores(self, batch: list[list[str]]) -> Iterator[Score]:
        forward, backward = self._top_states(batch)
        ids = self.softmax.vocabulary.marked_ids(batch)
        targets = torch.from_numpy(ids).to(forward.device)
        ahead = self._log_probabilities(forward[:-1], targets[1:])
        behind = self._log_probabilities(backward[1:], targets[:-1])
        start = 0
        for sentence in batch:
            own = slice(start, start + len(sentence) + 1)
            unknown = int(np.count_nonzero(ids[own] == UNKNOWN))
            yield Score(ahead[own].sum(), behind[own].sum(), len(sentence) + 1, unknown)
            start = own.stop + 1

    def _log_probabilities(self, states: Tensor, targets: Tensor) -> np.ndarray:
        rows = math.ceil(_LOGITS_AT_ONCE / len(self.softmax.bias))
        found = states.new_empty(len(states), 1)
        for some, words, out in zip(
            *(x.split(rows) for x in (states, targets, found)), strict=True
        ):
            torch.gather(self.softmax.log_probabilities(some), 1, words[:, None], out=out)
        return found[:, 0].numpy(force=True).astype(np.float64)
