"""A model with its softmax: the probabilities of words and sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, to_numpy
from ..backends import available
from ..checkpoints.softmax import UNKNOWN, Softmax, Vocabulary
from ..engine import Engine
from ..engine.batches import SENTENCES_AT_ONCE, groups_of
from ..weights import LinearWeights, map_tensors
from .output import KernelOutput, OutputLayer, TorchOutput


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
    vocabulary: Vocabulary
    output: OutputLayer

    @staticmethod
    def of(engine: Engine, softmax: Softmax) -> "LanguageModel":
        """This packs the softmax."""
        weights, zero = LinearWeights(softmax.weight.T, softmax.bias), engine.stack.zero[0]
        if not isinstance(zero, np.ndarray):
            return LanguageModel(engine, softmax.vocabulary, TorchOutput(zero, weights))
        backend = available("cpu", "fp32", beside_torch=False)[0]
        output = KernelOutput(backend, map_tensors(to_numpy, weights))
        return LanguageModel(engine, softmax.vocabulary, output)

    def softmax(self) -> Softmax:
        weight, bias = self.output.weights()
        return Softmax(weight.T, bias, self.vocabulary)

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
        ids = self.vocabulary.marked_ids(batch)
        ahead = self.output.of_targets(forward[:-1], ids[1:])
        behind = self.output.of_targets(backward[1:], ids[:-1])
        start = 0
        for sentence in batch:
            predictions = slice(start, start + len(sentence) + 1)
            unknown = int(np.count_nonzero(ids[predictions] == UNKNOWN))
            sums = float(ahead[predictions].sum()), float(behind[predictions].sum())
            yield Score(*sums, len(sentence) + 1, unknown)
            start = predictions.stop + 1


def top_states(engine: Engine, batch: list[list[str]]) -> tuple[Array, Array]:
    """Each direction's half of the top layer, for the tokens and the marks."""
    top = engine.run(batch, marks=True)[-1]
    width = top.shape[1] // 2
    return top[:, :width], top[:, width:]
