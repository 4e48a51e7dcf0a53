"""One task's model: a mix of the biLM's layers and its own word embeddings, under a BiLSTM."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout
from torch.nn.utils.rnn import pad_sequence

from ..characters import TokenLists
from ..engine.sentences import Sentences
from ..scalar_mix import ScalarMix
from .crf import Crf
from .labelled import CLASSES, Example

_EMBEDDING = 64


class HeadShape(NamedTuple):
    """All that is needed to make a head again. It is saved, so a new field needs a default."""

    kind: str
    labels: list[str]
    words: list[str]  # in lower case. The others share one embedding
    layers: int
    width: int
    hidden: int
    at_output: bool  # whether a second mix joins the BiLSTM's output
    concatenated_pooling: bool
    standardised: bool = False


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

    def __init__(self, shape: HeadShape, dropout: float = 0) -> None:
        super().__init__()
        self.shape, self._dropout = shape, dropout
        self._labels = {label: i for i, label in enumerate(shape.labels)}
        self._words = {word: i for i, word in enumerate(shape.words, start=1)}
        self.embedding = nn.Embedding(1 + len(shape.words), _EMBEDDING)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.standardiser = Standardiser(shape.layers, shape.width) if shape.standardised else None
        self.mixes = nn.ModuleList(ScalarMix(shape.layers) for _ in range(1 + shape.at_output))
        # Two padded LSTMs are exact too, and much faster on a CPU than one over packed sentences.
        self.lstms = nn.ModuleList(
            nn.LSTM(_EMBEDDING + shape.width, shape.hidden, batch_first=True) for _ in range(2)
        )
        size = 2 * shape.hidden + shape.at_output * shape.width
        if shape.kind == CLASSES and shape.concatenated_pooling:
            size = 2 * size + 2 * shape.hidden
        self.output = nn.Linear(size, len(shape.labels))
        self.crf = None if shape.kind == CLASSES else Crf(len(shape.labels))

    def loss(self, examples: list[Example], layers: Tensor) -> Tensor:
        """The mean for each label."""
        scores, mask = self([example.tokens for example in examples], layers)
        rows = [torch.tensor([self._labels[x] for x in example.labels]) for example in examples]
        labels = pad_sequence(rows, batch_first=True).to(mask.device)
        if self.crf is None:
            return cross_entropy(scores, labels[:, 0])
        return self.crf.loss(scores, labels, mask).sum() / mask.sum()

    def mix_penalty(self) -> Tensor:
        """Zero when each mix is the layers' plain average."""
        weights = (p for name, p in self.mixes.named_parameters() if "gamma" not in name)
        return torch.cat(list(weights)).square().sum()

    def predict(self, batch: TokenLists, layers: Tensor) -> list[list[str]]:
        scores, mask = self(batch, layers)
        best = scores.argmax(1, keepdim=True) if self.crf is None else self.crf.best(scores, mask)
        pairs = zip(best.tolist(), batch, strict=True)
        return [[self.shape.labels[i] for i in row[: len(tokens)]] for row, tokens in pairs]

    def forward(self, batch: TokenLists, layers: Tensor) -> tuple[Tensor, Tensor]:
        """The labels' scores, for each token or for each text, and the mask of the tokens."""
        lengths = torch.tensor([len(tokens) for tokens in batch], device=layers.device)[:, None]
        steps = torch.arange(max(map(len, batch)), device=layers.device)
        mask = steps < lengths
        ids = [self._words.get(token.lower(), 0) for tokens in batch for token in tokens]
        words = self.embedding(torch.tensor(ids, device=layers.device))
        layers = self.standardiser(layers) if self.standardiser else layers
        first, *second = (mix(layers.unbind()) for mix in self.mixes)
        padded = partial(Sentences.in_order(map(len, batch)).padded, steps=len(steps))
        x = padded(self._dropped(torch.cat([words, first], dim=1)))
        mirror = torch.arange(len(batch))[:, None], (lengths - 1 - steps).where(mask, steps)
        ahead, behind = self.lstms[0](x)[0], self.lstms[1](x[mirror])[0][mirror]
        x = torch.cat([ahead, behind, *map(padded, second)], dim=2)
        if self.shape.kind == CLASSES:
            pooled = [x.masked_fill(~mask[:, :, None], -torch.inf).amax(1)]
            if self.shape.concatenated_pooling:
                mean = (x * mask[:, :, None]).sum(1) / lengths
                pooled += [mean, ahead[mirror][:, 0], behind[:, 0]]  # each direction's last state
            x = torch.cat(pooled, dim=1)
        return self.output(self._dropped(x)), mask

    def _dropped(self, x: Tensor) -> Tensor:
        return dropout(x, self._dropout, self.training)
