"""Batches run just as the caller formed them, as AllenNLP and bilm-tf run them."""

from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from .backends import Settings, choose
from .characters import speller
from .engine import make_encoder, make_stack
from .engine.sentences import from_tokens
from .reference import State
from .weights import Weights, map_tensors

T = TypeVar("T")


def check_size(size: int, name: str) -> int:
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {size!r}.")
    return int(size)


def groups_of(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group


def per_sentence(layers: Tensor, lengths: np.ndarray) -> list[np.ndarray]:
    """Float32 copies, so that keeping one sentence does not keep its whole batch in memory."""
    parts = layers.float().cpu().split(lengths.tolist(), dim=1)
    return [part.numpy().copy() for part in parts]


class CarriedBatches:
    """Embeds one batch a call. Each row starts from the state that the last call left in it."""

    def __init__(self, weights: Weights, device: torch.device, settings: Settings) -> None:
        weights = map_tensors(lambda tensor: tensor.to(device), weights)
        backend = choose(settings, device, torch.float32, needs_grad=False)
        self.backend_name = backend.name if backend else "reference"
        self._spell = speller(weights.encoder)
        self._encoder = make_encoder(backend, weights.encoder, settings)
        self._stack = make_stack(backend, weights.stack, settings)
        self._state: State | None = None

    def __call__(self, batch: list[list[str]]) -> list[np.ndarray]:
        words, sentences = from_tokens(batch, self._spell)
        layers, self._state = self._stack.run_carried(
            self._encoder(words), sentences.marked(), self._state, self._stack.zero
        )
        return per_sentence(sentences.unmarked(layers), sentences.lengths)

    def reset(self) -> None:
        self._state = None
