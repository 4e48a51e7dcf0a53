"""One task's model: a mix of the biLM's layers and its own word embeddings, under a BiLSTM."""

from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, mse_loss

from ..characters import TokenLists
from ..nn import LSTM
from ..scalar_mix import ScalarMix
from .crf import Crf
from .labelled import Example, texts_of
from .packing import Packing
from .pairs import PairComparer
from .schemes import LABEL_TYPES, SCORES
from .word_vectors import WordVectors

_EMBEDDING = 64


class HeadShape(NamedTuple):
    """All that is needed to make a head again. It is saved, so a new field needs a default."""

    kind: str
    labels: list[str]
    words: list[str]  # in lower case. The others share one embedding
    layers: int
    width: int  # with that of any pretrained word vectors
    hidden: int
    at_output: bool  # whether a second mix joins the BiLSTM's output
    concatenated_pooling: bool
    standardised: bool = False
    pairs: bool = False  # whether each two texts of a batch have one label between them
    score_mean: float = 0  # A regression learns scores that are standardised by these two.
    score_deviation: float = 1


class Standardiser(nn.Module):
    """Gives each feature of each layer a mean of 0 and a variance near 1.

    The layers differ in scale, and dropout turns a feature's mean into noise.
    """

    shift: Tensor
    scale: Tensor

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.zeros(layers, 1, width))
        self.register_buffer("scale", torch.ones(layers, 1, width))

    def measure(self, sample: Tensor) -> None:
        mean = sample.mean(1, keepdim=True)
        variance = (sample - mean).square().mean(1, keepdim=True)
        # A feature that is all but constant in the sample must not be blown up.
        self.scale = (variance + variance.mean(2, keepdim=True) / 100 + 1e-6).rsqrt()
        self.shift = -mean * self.scale

    def forward(self, layers: Tensor) -> Tensor:
        return torch.addcmul(self.shift, layers, self.scale)


class Head(nn.Module):
    """`layers` is always the biLM's output for the batch, (layers, tokens, width)."""

    def __init__(
        self, shape: HeadShape, dropout: float = 0, vectors: WordVectors | None = None
    ) -> None:
        super().__init__()
        self.shape, self._dropout, self._vectors = shape, dropout, vectors
        self._labels = {label: i for i, label in enumerate(shape.labels)}
        self._words = {word: i for i, word in enumerate(shape.words, start=1)}
        self.embedding = nn.Embedding(1 + len(shape.words), _EMBEDDING)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.standardiser = Standardiser(shape.layers, shape.width) if shape.standardised else None
        self.mixes = nn.ModuleList(ScalarMix(shape.layers) for _ in range(1 + shape.at_output))
        self.lstm = LSTM(_EMBEDDING + shape.width, shape.hidden, bidirectional=True)
        size = 2 * shape.hidden + shape.at_output * shape.width
        if shape.kind in LABEL_TYPES and shape.concatenated_pooling:
            size = 2 * size + 2 * shape.hidden
        self.comparer = PairComparer(_EMBEDDING, size, 2 * shape.hidden) if shape.pairs else None
        size = 2 * shape.hidden if shape.pairs else size
        self.output = nn.Linear(size, 1 if shape.kind == SCORES else len(shape.labels))
        self.crf = None if shape.kind in LABEL_TYPES else Crf(len(shape.labels))

    def loss(self, examples: list[Example], layers: Tensor) -> Tensor:
        """The mean for each label."""
        batch = texts_of(examples)
        layers = self._prepared(batch, layers)  # so the biLM's own are freed before the BiLSTM runs
        scores = self._scores(batch, layers)
        if self.shape.kind == SCORES:
            mean, deviation = self.shape.score_mean, self.shape.score_deviation
            wanted = [(float(x.labels[0]) - mean) / deviation for x in examples]
            return mse_loss(scores[:, 0], scores.new_tensor(wanted))
        ids = [self._labels[y] for x in examples for y in x.labels]
        labels = torch.tensor(ids, device=scores.device)
        if self.crf is None:
            return cross_entropy(scores, labels)
        return self.crf.loss(scores, labels, list(map(len, batch))) / len(labels)

    def mix_penalty(self) -> Tensor:
        """Zero when each mix is the layers' plain average."""
        weights = (p for name, p in self.mixes.named_parameters() if "gamma" not in name)
        return torch.cat(list(weights)).square().sum()

    def labels(self, batch: TokenLists, scores: Tensor) -> list[list[str]]:
        """Each text's likeliest label, its likeliest tags, or its score written as a label."""
        if self.shape.kind == SCORES:
            mean, deviation = self.shape.score_mean, self.shape.score_deviation
            return [[repr(mean + deviation * value)] for value in scores[:, 0].tolist()]
        counts = self._counts(batch)
        best = scores.argmax(1) if self.crf is None else self.crf.best(scores, counts)
        return [[self.shape.labels[i] for i in row.tolist()] for row in best.split(counts)]

    def probabilities(
        self, batch: TokenLists, scores: Tensor, labels: list[list[str]]
    ) -> list[list[float]]:
        """For each text, that of every class, or that of each of its tags in `labels`."""
        if self.crf is None:
            return scores.cpu().double().softmax(1).tolist()
        counts, ids = self._counts(batch), [self._labels[tag] for tag in chain(*labels)]
        chosen = self.crf.probabilities(scores, counts)[range(len(ids)), ids]
        return [own.tolist() for own in chosen.split(counts)]

    def forward(self, batch: TokenLists, layers: Tensor) -> Tensor:
        """The labels' scores, with a row for each token, each text or each pair."""
        return self._scores(batch, self._prepared(batch, layers))

    def _prepared(self, batch: TokenLists, layers: Tensor) -> Tensor:
        layers = with_vectors(self._vectors, batch, layers)
        return self.standardiser(layers) if self.standardiser else layers

    def _scores(self, batch: TokenLists, layers: Tensor) -> Tensor:
        lengths = list(map(len, batch))
        ids = [self._words.get(token.lower(), 0) for token in chain(*batch)]
        words = self.embedding(torch.tensor(ids, device=layers.device))
        if self.comparer:
            words = words + self.comparer.overlaps(batch)
        mixes = (mix(layers.unbind()) for mix in self.mixes)  # each is held only while it is needed
        states = self._read(self._dropped(torch.cat([words, next(mixes)], dim=1)), lengths)
        x = torch.cat([states, *mixes], dim=1)
        if self.crf is None:
            x = torch.stack([self._pooled(text) for text in x.split(lengths)])
        if self.comparer:
            x = self.comparer(x, self._dropped)
        return self.output(self._dropped(x))

    def _read(self, x: Tensor, lengths: list[int]) -> Tensor:
        """The BiLSTM's states, (tokens, 2 * hidden)."""
        packing = Packing(lengths, x.device)
        return packing.unpacked(self.lstm(packing.packed(x))[0].data)

    def _pooled(self, x: Tensor) -> Tensor:
        if not self.shape.concatenated_pooling:
            return x.amax(0)
        size = self.shape.hidden  # the last two parts are each direction's last state
        return torch.cat([x.amax(0), x.mean(0), x[-1, :size], x[0, size : 2 * size]])

    def _counts(self, batch: TokenLists) -> list[int]:
        if self.crf is None:
            return [1] * (len(batch) // 2 if self.shape.pairs else len(batch))
        return list(map(len, batch))

    def _dropped(self, x: Tensor) -> Tensor:
        return dropout(x, self._dropout, self.training)


def with_vectors(vectors: WordVectors | None, batch: TokenLists, layers: Tensor) -> Tensor:
    """Each word's vector joins every layer, so that a mix of the layers only scales it."""
    if vectors is None:
        return layers
    words = torch.from_numpy(vectors(chain(*batch))).to(layers)
    return torch.cat([layers, words.expand(len(layers), -1, -1)], dim=2)
