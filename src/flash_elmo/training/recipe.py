"""The settings that decide what a run learns, which a resumed run must keep."""

from typing import NamedTuple

_WARM_UP_STEPS = 200
ADAPTING_RATE = 1e-3  # the learning rate for a model that is trained already
SIZES = "mini, original, medium, small"


class Recipe(NamedTuple):
    vocabulary: int = 20_000
    batch_size: int = 96
    unroll: int = 32
    samples: int = 1024
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    dropout: float = 0.05
    clip: float = 1.0
    seed: int = 0

    @property
    def step_tokens(self) -> int:
        return self.batch_size * self.unroll


def rates(step: int, steps: int, head_first: bool) -> tuple[float, float]:
    """The fractions of the learning rate for the biLM and for the softmax.

    They rise, stay level until half way and fall to zero, so until then the run's length can
    change at no cost. With `head_first`, a new softmax learns alone for the first tenth.
    """
    warm_up = min(_WARM_UP_STEPS, steps / 10)

    def rate(first: float) -> float:
        return max(0, min((step + 1 - first) / warm_up, 1, 2 * (steps - step) / steps))

    return rate(steps / 10 if head_first else 0), rate(0)
