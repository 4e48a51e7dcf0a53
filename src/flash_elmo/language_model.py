"""A model with its softmax: the probabilities of sentences, and of words for a blank."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .batches import groups_of
from .engine.sentences import END, START
from .model import CARRIED_ROWS, Model
from .softmax import Softmax

_SENTENCES_AT_ONCE = 16 * CARRIED_ROWS
_LOGITS_AT_ONCE = 1 << 22  # 16 MB, which stays in the cache


class Score(NamedTuple):
    """Natural logarithms of probabilities, and how many predictions each is the sum of."""

    forward: float = 0
    backward: float = 0
    predictions: int = 0

    def plus(self, other: "Score") -> "Score":
        return Score(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    def perplexities(self) -> tuple[float, float]:
        forward, backward = np.exp(-np.array(self[:2]) / self.predictions)
        return forward, backward


class LanguageModel(NamedTuple):
    model: Model
    softmax: Softmax

    def scores(self, sentences: Iterable[list[str]]) -> Iterator[Score]:
        """Each direction predicts every token, and the mark at which it leaves the sentence."""
        for some in groups_of(sentences, _SENTENCES_AT_ONCE):
            found: dict[int, Score] = {}
            for numbers in self.model._batches(some):
                found.update(zip(numbers, self._scores([some[i] for i in numbers]), strict=True))
            yield from (found[i] for i in range(len(some)))

    def total(self, sentences: Iterable[list[str]]) -> Score:
        total = Score()
        for score in self.scores(sentences):
            total = total.plus(score)
        return total

    def _scores(self, batch: list[list[str]]) -> Iterator[Score]:
        forward, backward = self.model._marked_layers(batch)[-1].float().chunk(2, dim=1)
        ids = np.concatenate([[START, *self.softmax.vocabulary.ids(s), END] for s in batch])
        targets = torch.from_numpy(ids).to(forward.device)
        ahead = self._log_probabilities(forward[:-1], targets[1:])
        behind = self._log_probabilities(backward[1:], targets[:-1])
        start = 0
        for sentence in batch:
            own = slice(start, start + len(sentence) + 1)
            yield Score(ahead[own].sum(), behind[own].sum(), len(sentence) + 1)
            start = own.stop + 1

    def _log_probabilities(self, states: Tensor, targets: Tensor) -> np.ndarray:
        rows = math.ceil(_LOGITS_AT_ONCE / len(self.softmax.bias))
        parts = [
            self.softmax.log_probabilities(some).gather(1, words[:, None])[:, 0]
            for some, words in zip(states.split(rows), targets.split(rows), strict=True)
        ]
        return torch.cat(parts).numpy(force=True).astype(np.float64)
