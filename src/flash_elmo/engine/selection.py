"""What a caller wants of a batch's layers, so that no more is held or leaves the device."""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .sentences import Sentences, runs


class Selection(NamedTuple):
    """It gives (layers, tokens, 2 * width), or if pooled each sentence's sums in float64."""

    layers: range | None = None  # by default every layer that runs, from the word vectors up
    pooled: bool = False
    margin: int = 0  # how many tokens at each end of a sentence are left out of its sum
    room: Array | None = None  # a flat array that the result may be put in, unless it is pooled

    def sums_for(self, sentences: Sentences) -> np.ndarray:
        """The sum to which each token is added. Those in a margin go to a spare one at the end."""
        sentence, step = runs(sentences.lengths)
        is_inside = (step >= self.margin) & (step < sentences.lengths[sentence] - self.margin)
        return np.where(is_inside, sentence, len(sentences.lengths))


EVERYTHING = Selection()
