"""Seeded weights for one operation."""

from flash_elmo.weights import (
    CharConvWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    StackWeights,
)
from tests.helpers import randn


def conv_weights(size, filters, activation):
    return CharConvWeights(
        randn(262, size),
        tuple(
            LinearWeights(randn(span, size, n, seed=n, scale=(span * size) ** -0.5), randn(n))
            for span, n in filters
        ),
        activation,
    )


def highway_weights(n, bias_scale=1.0):
    return HighwayWeights(
        randn(n, n, seed=1, scale=n**-0.5),
        randn(n, seed=2),
        randn(n, n, seed=3, scale=n**-0.5),
        randn(n, seed=4, scale=bias_scale),
    )


def stack_weights(cells, width, clips=(0.9, 0.7), skip=True):
    def cell(seed):
        return LstmWeights(
            randn(width, 4 * cells, seed=seed, scale=width**-0.5),
            randn(width, 4 * cells, seed=seed + 1, scale=0.5 * width**-0.5),
            randn(4 * cells, seed=seed + 2),
            randn(cells, width, seed=seed + 3, scale=2 * cells**-0.5),
            *clips,
        )

    return StackWeights(((cell(10), cell(20)), (cell(30), cell(40))), skip)
