"""What the reference gives in float64 at each stage of a model, for one batch."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..characters import END, MARKS, START, speller
from ..tensors import as_tensors
from ..weights import Weights

_WORDS_AT_ONCE = 256  # The convolution's responses take 1 MB a word at the published size.


class Exact:
    """Layers are (layers, tokens, width), with the sentences end to end and without their marks."""

    def __init__(self, weights: Weights, batch: list[list[str]]) -> None:
        self.encoder, self.stack = as_tensors(weights, dtype=torch.float64)
        numbers = {word: i for i, word in enumerate(dict.fromkeys(chain(*batch)), len(MARKS))}
        marked = [[START, *(numbers[word] for word in sentence), END] for sentence in batch]
        self.ids: np.ndarray = speller(weights.encoder)([*MARKS, *numbers])
        self.stages = self._encoder_stages(torch.from_numpy(self.ids))
        self.tokens = self.stages[-1][list(chain(*marked))]
        self.lengths = torch.tensor([len(sentence) for sentence in marked])
        self._is_token = torch.tensor([0 < i <= len(x) for x in batch for i in range(len(x) + 2)])
        self.marked_layers, self._final_state = reference.bilm(
            self.tokens, self.lengths, self._zero_state(), self.stack
        )
        self.fresh = self.marked_layers[:, self._is_token]

    def carried(self) -> Tensor:
        """The layers when the batch is read again, from the state that it left."""
        layers, _ = reference.bilm(self.tokens, self.lengths, self._final_state, self.stack)
        return layers[:, self._is_token]

    def _encoder_stages(self, ids: Tensor) -> list[Tensor]:
        """The output of the convolution and of each highway, then the projection's in and out."""
        encoder = self.encoder
        parts = ids[:, : encoder.max_characters].split(_WORDS_AT_ONCE)
        stages = [torch.cat([reference.char_conv(part, encoder.conv) for part in parts])]
        for layer in encoder.highways:
            stages.append(reference.highway(stages[-1], layer))
        joined = reference.with_word_embedding(stages[-1], ids, encoder.word_embedding)
        return [*stages, joined, reference.linear(joined, encoder.projection)]

    def _zero_state(self) -> reference.State:
        cell, size = self.stack.layers[0][0], (len(self.stack.layers), len(self.lengths))
        width, cells = len(cell.recurrent), len(cell.bias) // 4
        return self.tokens.new_zeros(*size, 2 * width), self.tokens.new_zeros(*size, 2 * cells)
