"""The learning rates of ULMFiT (Howard and Ruder, 2018)."""

from torch import Tensor

from .loop import Group, Rate

_SLOWER, _WARM_UP, _RATIO = 2.6, 0.1, 32


def slanted_triangle(progress: float) -> float:
    """The fraction of the peak rate, for progress from 0 to 1."""
    height = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
    return (1 + height * (_RATIO - 1)) / _RATIO


def slanted(peak: float, epochs: int, thawed_at: float = 0) -> Rate:
    return lambda done: peak * slanted_triangle(done / epochs) * (done >= thawed_at)


def layered(
    from_the_top: list[list[Tensor]], peak: float, epochs: int, thawed_at: list[float]
) -> list[Group]:
    """Each layer learns more slowly than the one above, and only from its own epoch on."""
    return [
        Group(parameters, slanted(peak / _SLOWER**depth, epochs, thawed_at[depth]))
        for depth, parameters in enumerate(from_the_top)
    ]
