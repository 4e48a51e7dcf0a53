"""A model with its softmax: the probabilities of words and sentences."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..backends import Settings, available
from ..checkpoints.softmax import UNKNOWN, Softmax
from ..checkpoints.sources import Source, read_with_softmax_or_reason
from ..engine import Engine, open_engine
from ..engine.batches import SENTENCES_AT_ONCE, groups_of
from ..weights import LinearWeights, map_tensors

_LOGITS_AT_ONCE = 1 << 22  # 16 MB, which stays in the cache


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


@dataclass
class LanguageModel:
    engine: Engine
    softmax: Softmax

    @staticmethod
    def load(
        source: Source, device: torch.device, stateful: bool, settings: Settings
    ) -> "LanguageModel":
        weights, softmax = read_with_softmax_or_reason(source)
        if isinstance(softmax, str):
            raise ValueError(softmax)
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

    def _scores(self, batch: list[list[str]]) -> Iterator[Score]:
        forward, backward = top_states(self.engine, batch)
        ids = self.softmax.vocabulary.marked_ids(batch)
        targets = torch.from_numpy(ids).to(forward.device)
        ahead = self.log_probabilities(forward[:-1], targets[1:])
        behind = self.log_probabilities(backward[1:], targets[:-1])
        start = 0
        for sentence in batch:
            own = slice(start, start + len(sentence) + 1)
            unknown = int(np.count_nonzero(ids[own] == UNKNOWN))
            sums = float(ahead[own].sum()), float(behind[own].sum())
            yield Score(*sums, len(sentence) + 1, unknown)
            start = own.stop + 1

    def log_probabilities(self, states: Tensor, targets: Tensor) -> np.ndarray:
        """Of one word for each state."""
        weight, bias, _ = self.softmax
        rows = math.ceil(_LOGITS_AT_ONCE / len(bias))
        found = states.new_empty(len(states), 1)
        scratch = states.new_empty(2, min(rows, len(states)), len(bias))
        for some, words, out in zip(
            *(x.split(rows) for x in (states, targets, found)), strict=True
        ):
            logits, normalised = scratch[:, : len(some)]
            if self._kernel:
                self._kernel(some.contiguous(), logits)
            else:
                torch.addmm(bias, some, weight.T, out=logits)
            torch.gather(torch.log_softmax(logits, 1, out=normalised), 1, words[:, None], out=out)
        return found[:, 0].numpy(force=True).astype(np.float64)

    @cached_property
    def _kernel(self) -> ops.Linear | None:
        """The softmax's product takes most of the time, and is in float32 at every precision."""
        weight, bias, _ = self.softmax
        if self.engine.stack.backend is None or bias.device.type != "cpu":
            return None
        return ops.Linear(available(bias.device, "fp32")[0], LinearWeights(weight.T, bias))


def top_states(engine: Engine, batch: list[list[str]]) -> tuple[Tensor, ...]:
    """Each direction's half of the top layer, for the tokens and the marks."""
    return engine.marked_layers(*engine.read(batch))[-1].float().chunk(2, dim=1)
