"""Where training starts: fresh weights, and a softmax for the corpus's words."""

import numpy as np
import torch
from torch import Tensor

from ..characters import ALPHABET
from ..checkpoints.options import ModelOptions
from ..checkpoints.softmax import SPECIAL, UNKNOWN, Softmax, Vocabulary
from ..tensors import as_tensors
from ..weights import (
    CharConvWeights,
    EncoderWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    StackWeights,
    Weights,
)
from .corpus import Corpus


def fresh_weights(options: ModelOptions, seed: int) -> Weights:
    """Each product keeps its input's scale, and the carry and forget gates start mostly open."""
    generator = torch.Generator().manual_seed(seed)
    cells, width, channels = options.cells, options.width, options.channels

    def draw(*shape: int, gain: float = 1) -> Tensor:
        return torch.randn(shape, generator=generator) * gain * np.prod(shape[:-1]) ** -0.5

    def cell() -> LstmWeights:
        return LstmWeights(
            draw(width, 4 * cells),
            draw(width, 4 * cells, gain=0.5),
            torch.tensor([0.0, 1, 0, 0]).repeat_interleave(cells),
            draw(cells, width),
            options.cell_clip,
            options.proj_clip,
        )

    embedding = torch.randn(ALPHABET, options.character_size, generator=generator) / 2
    embedding[0] = 0  # an absent token, which the weight file leaves out
    filters = tuple(
        LinearWeights(draw(span, options.character_size, count), torch.zeros(count))
        for span, count in options.filters
    )
    highways = tuple(
        HighwayWeights(
            draw(channels, channels),
            torch.zeros(channels),
            draw(channels, channels),
            torch.full([channels], 2.0),
        )
        for _ in range(options.highways)
    )
    encoder = EncoderWeights(
        CharConvWeights(embedding, filters, options.activation),
        highways,
        LinearWeights(draw(channels, width), torch.zeros(width)),
        options.max_characters,
    )
    layers = tuple((cell(), cell()) for _ in range(options.layers))
    return Weights(encoder, StackWeights(layers, options.skip_connections))


def softmax_for(corpus: Corpus, words: int, width: int, old: Softmax | None) -> Softmax:
    """A new softmax predicts each word's frequency. An old one keeps its words, and shares the
    probability of its <UNK> among those that the corpus adds.
    """
    old = as_tensors(old) or Softmax(torch.zeros(3, width), torch.zeros(3), Vocabulary(SPECIAL))
    vocabulary = Vocabulary(dict.fromkeys([*old.vocabulary.words, *corpus.commonest(words)]))
    counts = torch.from_numpy(class_counts(corpus, vocabulary))
    parents = torch.from_numpy(old.vocabulary.ids(vocabulary.words))
    shared = (parents == UNKNOWN) | (len(old.vocabulary) == len(SPECIAL))
    shares = torch.where(shared, counts / counts[shared].sum(), 1).log().float()
    return Softmax(old.weight[parents], old.bias[parents] + shares, vocabulary)


def class_counts(corpus: Corpus, vocabulary: Vocabulary) -> np.ndarray:
    """How often each word of the vocabulary is to be predicted, plus one."""
    return 1.0 + np.bincount(vocabulary.ids(corpus.words), corpus.counts, len(vocabulary))
