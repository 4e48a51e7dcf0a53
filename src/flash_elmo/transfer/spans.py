"""The span objective: predict a phrase's words from the states on either side of it.

Neither state has read the phrase, so unlike BERT this needs no mask in the text.
"""

import numpy as np
import torch
from torch import Tensor, nn

_LONGEST = 4  # of the random phrases. An entity's later words share the last place's embedding
_TOKENS_A_PHRASE = 4


def choose_spans(length: int, entities: list[range], rng: np.random.Generator) -> list[range]:
    """The sentence's entities, and some phrases at random."""
    sizes = rng.integers(1, min(length, _LONGEST) + 1, -(-length // _TOKENS_A_PHRASE))
    starts = rng.integers(0, length - sizes + 1)
    return entities + [
        range(start, start + size) for start, size in zip(starts, sizes, strict=True)
    ]


class SpanPredictor(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.places = nn.Embedding(_LONGEST**2, width)  # by the distance to each end of the span
        self.layers = nn.Sequential(
            nn.Linear(3 * width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(
        self, top: Tensor, lengths: list[int], spans: list[list[range]]
    ) -> tuple[Tensor, np.ndarray]:
        """A state for the softmax for each word of each span, and where in `top` that word is.

        `top` is the top layer of the sentences, with their marks.
        """
        firsts = np.cumsum([1, *(length + 2 for length in lengths[:-1])])
        before, word, after = np.array(
            [
                (first + span.start - 1, first + i, first + span.stop)
                for first, own in zip(firsts, spans, strict=True)
                for span in own
                for i in span
            ]
        ).T
        left, right = (np.minimum(x, _LONGEST) - 1 for x in (word - before, after - word))
        forward, backward = top.chunk(2, dim=1)
        places = self.places(torch.from_numpy(left * _LONGEST + right).to(top.device))
        return self.layers(torch.cat([forward[before], backward[after], places], dim=1)), word
