"""The output layer that both directions share, and the words that it ranks."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from .characters import MARKS
from .engine.sentences import END, START

SPECIAL = (*map(str, MARKS), "<UNK>")  # the first words of every vocabulary
UNKNOWN = 2


class Vocabulary:
    def __init__(self, words: Iterable[str]) -> None:
        self.words = list(words)
        self._ids = {word: i for i, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def ids(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self._ids.get(word, UNKNOWN) for word in words], np.int64)

    def marked_ids(self, sentences: Iterable[list[str]]) -> np.ndarray:
        """The sentences end to end, each between its marks."""
        return np.concatenate([np.r_[START, self.ids(tokens), END] for tokens in sentences])


class Softmax(NamedTuple):
    weight: Tensor  # (words, width)
    bias: Tensor
    vocabulary: Vocabulary

    def log_probabilities(self, states: Tensor) -> Tensor:
        """(states, words), from one direction's half of the top layer."""
        return self.bias.addmm(states, self.weight.T).log_softmax(dim=1)
