"""Each step's batch, which depends on the step's number alone.

So a resumed run repeats nothing, and any number of processes share out the same rows.
"""

import numpy as np
import torch

from ..characters import END, START
from ..checkpoints.softmax import Vocabulary
from ..weights import Weights
from .corpus import Corpus
from .initial import class_counts
from .network import StepInputs
from .recipe import Recipe
from .sampled_softmax import IGNORED, draw_sample, sampling_chances


class Batches:
    def __init__(
        self, corpus: Corpus, vocabulary: Vocabulary, weights: Weights, recipe: Recipe
    ) -> None:
        self._corpus, self._recipe = corpus, recipe
        self._classes = vocabulary.ids(corpus.words)
        self._chances = sampling_chances(class_counts(corpus, vocabulary), recipe.samples)
        width = len(weights.encoder.projection.bias)
        self._mask_shape = len(weights.stack.layers), 2, recipe.batch_size, width

    def at(self, step: int, rows: slice) -> tuple[StepInputs, int]:
        """These rows of the batch, and how many targets the whole batch has."""
        recipe, rng = self._recipe, np.random.default_rng([self._recipe.seed, step])
        window = self._corpus.window(step, recipe.batch_size, recipe.unroll)
        targets = self._classes[window[:, 1:]]
        # The closing mark is read, as it is when a model runs, but what follows it is certain.
        targets[window[:, 1:] == np.reshape([START, END], (2, 1, 1))] = IGNORED
        distinct, inputs = np.unique(window[:, :-1, rows], return_inverse=True)
        kept = rng.random(self._mask_shape, np.float32)[:, :, rows] >= recipe.dropout
        batch = StepInputs(
            [self._corpus.words[i] for i in distinct],
            inputs.reshape(2, recipe.unroll, -1),
            targets[:, :, rows],
            draw_sample(self._chances, rng),
            torch.from_numpy(kept) / (1 - recipe.dropout),
        )
        return batch, max(int(np.count_nonzero(targets != IGNORED)), 1)
