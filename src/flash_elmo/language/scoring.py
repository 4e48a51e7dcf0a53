"""A model with its softmax: the probabilities of words and sentences."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, tee
from typing import NamedTuple

import numpy as np

from ..arrays import Array, concatenate, take
from ..batches import SENTENCES_AT_ONCE, groups_of
from ..characters import END, MARKS, START, TokenLists
from ..checkpoints.softmax import SPECIAL, UNKNOWN, PackedSoftmax, Softmax, Vocabulary
from ..checks import self_check
from ..engine import Engine
from ..progress import HIDDEN, Progress
from .output import KernelOutput, OutputLayer, TorchOutput, own_precision
from .spelling import SpellingModel

_BETWEEN_SENTENCES = [list(MARKS)[END], list(MARKS)[START]]


class Score(NamedTuple):
    """Natural logarithms of probabilities, and how many predictions each is the sum of."""

    forward: float = 0
    backward: float = 0
    predictions: int = 0
    unknown: int = 0  # how many tokens are outside the vocabulary

    def plus(self, other: "Score") -> "Score":
        """An empty text adds nothing, although its own score is NaN."""
        if not other.predictions:
            return self
        return Score(
            self.forward + other.forward,
            self.backward + other.backward,
            self.predictions + other.predictions,
            self.unknown + other.unknown,
        )

    def perplexities(self) -> tuple[float, float]:
        forward, backward = np.exp(-np.array(self[:2]) / self.predictions)
        return forward, backward


class TokenScores(NamedTuple):
    """One text's log-probabilities, as natural logarithms. An array has an entry for each token."""

    tokens: list[str]
    forward: np.ndarray  # given the tokens before it
    backward: np.ndarray  # given the tokens after it
    unknown: np.ndarray  # whether it is outside the vocabulary
    forward_end: float  # the sum for the </S> after each sentence
    backward_end: float  # the sum for the <S> before each sentence
    sentences: int


def summed(found: TokenScores) -> Score:
    return Score(
        float(found.forward.sum()) + found.forward_end,
        float(found.backward.sum()) + found.backward_end,
        len(found.tokens) + found.sentences,
        int(found.unknown.sum()),
    )


def check_unknown(unknown: str) -> None:
    if unknown not in ("spell", "unk"):
        raise ValueError(f'unknown must be "spell" or "unk", not {unknown!r}.')


@dataclass
class LanguageModel:
    engine: Engine
    vocabulary: Vocabulary
    output: OutputLayer
    spelling: SpellingModel

    @staticmethod
    def of(engine: Engine, softmax: Softmax | PackedSoftmax) -> "LanguageModel":
        output: OutputLayer
        if isinstance(softmax, Softmax):
            output = TorchOutput(engine.stack.backend, softmax.product())
        else:
            self_check.verify_softmax(engine.stack.backend)
            output = KernelOutput(softmax.layer)
        spelling = SpellingModel(softmax.vocabulary.words[len(SPECIAL) :])
        return LanguageModel(engine, softmax.vocabulary, output, spelling)

    def token_scores(
        self, texts: Iterable[TokenLists], unknown: str = "spell", progress: Progress = HIDDEN
    ) -> Iterator[TokenScores]:
        """Each text is a list of sentences, and the state goes on from each into the next.

        Each direction predicts every token, and the mark at which it leaves each sentence.
        """
        check_unknown(unknown)
        texts, ahead = tee(list(filter(None, text)) for text in texts)
        scores = self._of_texts(filter(None, ahead), unknown, progress)
        return (next(scores) if text else _empty_scores() for text in texts)

    def score_texts(
        self, texts: list[TokenLists], unknown: str, progress: bool
    ) -> list[TokenScores]:
        """All of `token_scores`, with a bar on standard error if `progress` is set."""
        predictions = 2 * sum(len(tokens) + 1 for text in texts for tokens in text if tokens)
        with Progress(progress, "predictions", predictions) as bar:
            return list(self.token_scores(texts, unknown, bar))

    def total(self, sentences: Iterable[list[str]]) -> Score:
        """Over the closed vocabulary, as papers report a perplexity."""
        found = self.token_scores(([tokens] for tokens in sentences), "unk")
        return reduce(Score.plus, map(summed, found), Score())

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

    def spelling_terms(self, words: list[str], ids: np.ndarray, unknown: str) -> np.ndarray:
        """What each word's spelling adds to its log-probability, which is 0 for a known word."""
        terms = np.zeros(len(words))
        if unknown == "spell":
            # Some corpora write <UNK> itself, which means any rare word and has no spelling.
            places = [i for i in np.flatnonzero(ids == UNKNOWN) if words[i] != SPECIAL[UNKNOWN]]
            if places:
                terms[places] = self.spelling.log_probabilities(words[i] for i in places)
        return terms

    def _of_texts(
        self, texts: Iterable[TokenLists], unknown: str, progress: Progress
    ) -> Iterator[TokenScores]:
        for some in groups_of(texts, SENTENCES_AT_ONCE):
            found: dict[int, TokenScores] = {}
            for numbers, forward, backward in top_states(self.engine, list(map(joined, some))):
                batch = [some[i] for i in numbers]
                scores = self._of_batch(batch, forward, backward, unknown, progress)
                found.update(zip(numbers, scores, strict=True))
            yield from (found[i] for i in range(len(some)))

    def _of_batch(
        self,
        texts: list[TokenLists],
        forward: Array,
        backward: Array,
        unknown: str,
        progress: Progress,
    ) -> Iterator[TokenScores]:
        sentences = list(chain.from_iterable(texts))
        ids = self.vocabulary.marked_ids(sentences)
        ends = np.cumsum([len(tokens) + 2 for tokens in sentences])
        # The neighbours in one sentence. The left one predicts the right one, and the reverse.
        left = np.delete(np.arange(len(ids)), ends - 1)
        right = left + 1
        states = concatenate([take(forward, left, axis=0), take(backward, right, axis=0)], axis=0)
        found = self.log_probabilities(states, np.concatenate([ids[right], ids[left]]), progress)
        ahead, behind = found.reshape(2, -1)
        closes, opens = np.isin(right, ends - 1), np.isin(left, [0, *ends])
        tokens, token_ids = list(chain.from_iterable(sentences)), ids[right[~closes]]
        spelling = self.spelling_terms(tokens, token_ids, unknown)
        forward_terms, backward_terms = ahead[~closes] + spelling, behind[~opens] + spelling
        forward_ends, backward_ends = ahead[closes], behind[opens]
        first_token = first_sentence = 0
        for text in texts:
            own = slice(first_token, first_token := first_token + sum(map(len, text)))
            own_marks = slice(first_sentence, first_sentence := first_sentence + len(text))
            yield TokenScores(
                tokens[own],
                forward_terms[own],
                backward_terms[own],
                token_ids[own] == UNKNOWN,
                float(forward_ends[own_marks].sum()),
                float(backward_ends[own_marks].sum()),
                len(text),
            )


def joined(sentences: TokenLists) -> list[str]:
    """One sequence with marks between the sentences. The engine adds the outermost two."""
    return [token for tokens in sentences for token in (*_BETWEEN_SENTENCES, *tokens)][2:]


def _empty_scores() -> TokenScores:
    """No text at all would be likelier than many a real one, so its score is NaN."""
    return TokenScores([], np.empty(0), np.empty(0), np.empty(0, bool), math.nan, math.nan, 0)


def top_states(engine: Engine, sentences: TokenLists) -> Iterator[tuple[list[int], Array, Array]]:
    """For each batch, its sentences' numbers and each direction's half of their top layer.

    The layer has a row for each token and each mark.
    """
    batches = engine.top_layers(sentences)
    while True:
        with own_precision(engine.stack.backend):  # This must end before the caller goes on.
            batch = next(batches, None)
        if batch is None:
            return
        numbers, top = batch
        yield numbers, top[:, : top.shape[1] // 2], top[:, top.shape[1] // 2 :]
