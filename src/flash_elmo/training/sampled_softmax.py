"""The softmax's loss over a sample of the vocabulary.

Each word enters the sample with a known chance, and its logit is lowered by that chance's
logarithm. The weights that minimise this loss then minimise the full softmax's too.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

IGNORED = -100  # a target that counts for nothing


class Sample(NamedTuple):
    words: np.ndarray
    chances: np.ndarray  # of every word in the vocabulary


def sampling_chances(counts: np.ndarray, samples: int) -> np.ndarray:
    """Chances that add up to `samples`. The commonest words are certain."""
    if samples >= len(counts):
        return np.ones(len(counts))
    weights = counts**0.75
    ranked = np.sort(weights)[::-1]
    scales = (samples - np.arange(len(ranked))) / ranked[::-1].cumsum()[::-1]
    return np.minimum(1, weights * scales[np.argmax(scales * ranked <= 1)])


def draw_sample(chances: np.ndarray, rng: np.random.Generator) -> Sample:
    return Sample(np.flatnonzero(rng.random(len(chances)) < chances), chances)


def sampled_loss(
    states: Tensor, targets: np.ndarray, weight: Tensor, bias: Tensor, sample: Sample
) -> Tensor:
    """The sum over the states, each ranking its own target among the sampled words."""
    slots = np.full(len(bias), len(sample.words))
    slots[sample.words] = np.arange(len(sample.words))
    counted = targets != IGNORED
    slot = np.where(counted, slots[targets * counted], IGNORED)
    # A spare last column stands for each target that is not in the sample.
    (missed,) = np.nonzero(slot == len(sample.words))
    words = np.concatenate([sample.words, [0], targets[missed]])
    corrections = -np.log(sample.chances[words], dtype=np.float32)
    corrections[len(sample.words)] = -np.inf
    rows, shifts, others, labels = (
        torch.from_numpy(part).to(states.device) for part in (words, corrections, missed, slot)
    )
    sizes = [len(sample.words) + 1, len(missed)]
    weights, own_weights = weight.index_select(0, rows).split(sizes)
    biases, own_biases = (bias.index_select(0, rows) + shifts).split(sizes)
    logits = biases.addmm(states, weights.T)
    logits[others, -1] = (states.index_select(0, others) * own_weights).sum(1) + own_biases
    return cross_entropy(logits, labels, ignore_index=IGNORED, reduction="sum")
