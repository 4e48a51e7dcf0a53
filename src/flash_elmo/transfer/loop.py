"""The one training loop, which every recipe gives its own parameters, rates and loss."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from ..progress import Progress
from .labelled import Example

T = TypeVar("T")
Rate = Callable[[float], float]  # of the epochs done so far
_CLIP = 5
_DIVERGED = "Training diverged. Start again with a lower --learning-rate."
_SORTED_BATCHES = 16  # more would save padding, but make each batch the same in every epoch


class Group(NamedTuple):
    parameters: list[Tensor]
    rate: Rate  # where this is 0, they are frozen


def epochs_of(
    groups: list[Group],
    epochs: int,
    batches: Callable[[], Sequence[T]],
    loss: Callable[[T], Tensor],
) -> Iterator[float]:
    """Train with Adam, and yield each epoch's mean loss."""
    parameters = [parameter for group in groups for parameter in group.parameters]
    optimizer = torch.optim.Adam([{"params": group.parameters} for group in groups], fused=True)
    for epoch in range(epochs):
        some, total = batches(), 0.0
        with Progress.on_terminal("batches", len(some)) as bar:
            for i, batch in enumerate(bar.over(some)):
                for group, settings in zip(groups, optimizer.param_groups, strict=True):
                    settings["lr"] = group.rate(epoch + i / len(some))
                    for parameter in group.parameters:
                        parameter.requires_grad = settings["lr"] > 0
                value = loss(batch)
                value.backward()
                torch.nn.utils.clip_grad_norm_(parameters, _CLIP, foreach=True)
                optimizer.step()
                optimizer.zero_grad()
                total += value.item()
                if not math.isfinite(total):
                    raise RuntimeError(_DIVERGED)
        yield total / len(some)


def shuffled_batches(
    tasks: Sequence[list[Example]], size: int, rng: np.random.Generator
) -> list[tuple[int, list[Example]]]:
    """All tasks' batches in one random order, each with its task's number and of like lengths."""
    batches = []
    for number, examples in enumerate(tasks):
        order = [examples[i] for i in rng.permutation(len(examples))]
        for start in range(0, len(order), _SORTED_BATCHES * size):
            some = sorted(
                order[start : start + _SORTED_BATCHES * size], key=lambda x: len(x.tokens)
            )
            batches += [(number, some[i : i + size]) for i in range(0, len(some), size)]
    return [batches[i] for i in rng.permutation(len(batches))]
