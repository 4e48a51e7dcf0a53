"""A model with its softmax: the probabilities of words and sentences."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, concatenate, take
from ..backends import cpu_alone
from ..checkpoints.softmax import UNKNOWN, Softmax, Vocabulary
from ..engine import Engine, self_check
from ..engine.batches import SENTENCES_AT_ONCE, groups_of
from ..progress import HIDDEN, Progress
from ..weights import LinearWeights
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


class TokenScores(NamedTuple):
    """One sentence's log-probabilities, as natural logarithms. An array has an entry a token."""

    tokens: list[str]
    forward: np.ndarray  # given the tokens before it
    backward: np.ndarray  # given the tokens after it
    unknown: np.ndarray  # whether it was predicted as <UNK>, whose probability is high
    forward_end: float  # of </S> after the last token
    backward_end: float  # of <S> before the first


def summed(found: TokenScores) -> Score:
    return Score(
        float(found.forward.sum()) + found.forward_end,
        float(found.backward.sum()) + found.backward_end,
        len(found.tokens) + 1,
        int(found.unknown.sum()),
    )


@dataclass
class LanguageModel:
    engine: Engine
    vocabulary: Vocabulary
    output: OutputLayer

    @staticmethod
    def of(engine: Engine, softmax: Softmax) -> "LanguageModel":
        """This packs the softmax."""
        weights, zero = softmax.product(), engine.stack.zero[0]
        if isinstance(weights, LinearWeights) and not isinstance(zero, np.ndarray):
            return LanguageModel(engine, softmax.vocabulary, TorchOutput(zero, weights))
        backend = cpu_alone("fp32")
        self_check.verify_softmax(backend)
        return LanguageModel(engine, softmax.vocabulary, KernelOutput(backend, weights))

    def softmax(self) -> Softmax:
        weight, bias = self.output.weights()
        return Softmax(weight.T, bias, self.vocabulary)

    def token_scores(
        self, sentences: Iterable[list[str]], progress: Progress = HIDDEN
    ) -> Iterator[TokenScores]:
        """Each direction predicts every token, and the mark at which it leaves the sentence."""
        for some in groups_of(sentences, SENTENCES_AT_ONCE):
            found: dict[int, TokenScores] = {}
            for numbers in self.engine.batches(some):
                batch = [some[i] for i in numbers]
                found.update(zip(numbers, self._of_batch(batch, progress), strict=True))
            yield from (found[i] for i in range(len(some)))

    def scores(self, sentences: Iterable[list[str]]) -> Iterator[Score]:
        return map(summed, self.token_scores(sentences))

    def total(self, sentences: Iterable[list[str]]) -> Score:
        return reduce(Score.plus, self.scores(sentences), Score())

    def log_probabilities(
        self, states: Array, targets: np.ndarray, progress: Progress = HIDDEN
    ) -> np.ndarray:
        """Of one word after each of these top states."""
        found, size = np.empty(len(targets)), self.output.rows_at_once
        for start in range(0, len(targets), size):
            some = slice(start, start + size)
            found[some] = self.output.of_targets(states[some], targets[some])
            progress.advance(len(targets[some]))
        return found

    def _of_batch(self, batch: list[list[str]], progress: Progress) -> Iterator[TokenScores]:
        forward, backward = top_states(self.engine, batch)
        ids = self.vocabulary.marked_ids(batch)
        ends = np.cumsum([len(tokens) + 2 for tokens in batch])
        # The neighbours in one sentence. The left one predicts the right one, and the reverse.
        left = np.delete(np.arange(len(ids)), ends - 1)
        right = left + 1
        states = concatenate([take(forward, left, axis=0), take(backward, right, axis=0)], axis=0)
        found = self.log_probabilities(states, np.concatenate([ids[right], ids[left]]), progress)
        both_ways, unknown, start = found.reshape(2, -1), ids[right] == UNKNOWN, 0
        for tokens in batch:
            last = start + len(tokens)
            ahead, behind = both_ways[:, start : last + 1]
            marks = float(ahead[-1]), float(behind[0])
            yield TokenScores(tokens, ahead[:-1], behind[1:], unknown[start:last], *marks)
            start = last + 1


def top_states(engine: Engine, batch: list[list[str]]) -> tuple[Array, Array]:
    """Each direction's half of the top layer, for the tokens and the marks."""
    top = engine.run(batch, marks=True)[-1]
    width = top.shape[1] // 2
    return top[:, :width], top[:, width:]
