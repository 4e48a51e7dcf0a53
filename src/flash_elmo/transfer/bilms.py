"""The biLM under the heads: frozen, or with gradients. Each gives (layers, tokens, width)."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..characters import END, START, TokenLists
from ..checkpoints.softmax import Softmax
from ..checks.self_check import open_trainable
from ..engine.sentences import Sentences
from ..tensors import as_parameters
from ..training.corpus import Corpus
from ..training.initial import class_counts, softmax_for
from ..training.recipe import Recipe
from ..training.sampled_softmax import IGNORED, draw_sample, sampled_loss, sampling_chances
from ..weights import Weights, tensors_of

Embed = Callable[[TokenLists], list[np.ndarray]]


class Frozen:
    """Embeds each distinct sentence once, and holds its vectors."""

    def __init__(self, embed: Embed, sentences: Iterable[list[str]], device: torch.device) -> None:
        distinct = list(dict.fromkeys(map(tuple, sentences)))
        self._known = dict(zip(distinct, embed(list(map(list, distinct))), strict=True))
        self._device = device

    def __call__(self, batch: TokenLists) -> Tensor:
        arrays = [self._known[tuple(tokens)] for tokens in batch]
        return torch.from_numpy(np.concatenate(arrays, axis=1)).to(self._device)


class Tunable:
    """Every sentence starts from a zero state or from the warm-up's, as with `load()`."""

    def __init__(
        self,
        weights: Weights,
        softmax: Softmax | None,
        corpus: Corpus,
        device: torch.device,
        warm_up: Sequence[list[str]] = (),
    ) -> None:
        self.has_new_softmax, usual = softmax is None, Recipe()
        width = len(weights.encoder.projection.bias)
        softmax = softmax_for(corpus, usual.vocabulary, width, softmax)
        self.weights, self.softmax = as_parameters((weights, softmax), device)
        self._engine = open_trainable(self.weights)
        self._chances = sampling_chances(class_counts(corpus, softmax.vocabulary), usual.samples)
        self._warm_up = list(warm_up)
        self.warm_up()

    @torch.no_grad()
    def warm_up(self) -> None:
        """Read the warm-up again, with the weights as they now are."""
        self._engine.warm_up(self._warm_up)

    def __call__(self, batch: TokenLists) -> Tensor:
        return self.read(batch)[0]

    def read(self, batch: TokenLists) -> tuple[Tensor, Tensor]:
        """The layers of the tokens, and the top layer of the tokens and the marks."""
        layers = self._engine.run(batch, marks=True)
        return Sentences.in_order(map(len, batch)).unmarked(layers), layers[-1]

    def from_the_top(self) -> list[list[Tensor]]:
        """Each LSTM layer's parameters, and last the character encoder's."""
        return [*map(tensors_of, self.weights.stack.layers[::-1]), tensors_of(self.weights.encoder)]

    def word_loss(self, states: Tensor, targets: np.ndarray, rng: np.random.Generator) -> Tensor:
        weight, bias, _ = self.softmax
        total = sampled_loss(states, targets, weight, bias, draw_sample(self._chances, rng))
        return total / int(np.count_nonzero(targets != IGNORED))

    def language_loss(self, batch: TokenLists, top: Tensor, rng: np.random.Generator) -> Tensor:
        """The mean over both directions' predictions, given `read`'s top layer."""
        ids, (forward, backward) = self.softmax.vocabulary.marked_ids(batch), top.chunk(2, dim=1)
        following = np.where(ids[1:] == START, IGNORED, ids[1:])
        preceding = np.where(ids[:-1] == END, IGNORED, ids[:-1])
        states = torch.cat([forward[:-1], backward[1:]])
        return self.word_loss(states, np.concatenate([following, preceding]), rng)
