"""How far int8 and int16 are from float32, with and without outlier channels."""

import numpy as np

from flash_elmo.backends import Settings, placed
from flash_elmo.model import Model
from flash_elmo.weights import LinearWeights, Weights


def with_outliers(weights: Weights) -> Weights:
    """1% of the word vector's values are 30 times larger, and their weights 30 times smaller."""
    (encoder, stack), projection = weights, weights.encoder.projection
    gains = np.ones(len(projection.bias), np.float32)
    gains[50::100] = 30
    first = tuple(cell._replace(input=cell.input / gains[:, None]) for cell in stack.layers[0])
    return Weights(
        encoder._replace(projection=LinearWeights(*(part * gains for part in projection))),
        stack._replace(layers=(first, *stack.layers[1:])),
    )


def errors_of(precision: str, weights: Weights, text: list[list[str]]) -> list[float]:
    """Each layer's relative error."""
    ours, exact = (
        np.concatenate(Model("", placed(weights, "cpu"), Settings(x)).embed(text), axis=1)
        for x in (precision, "fp32")
    )
    return [
        float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(ours, exact, strict=True)
    ]
