"""Runs LSTM layers on tokens that are in step order, as those of a `PackedSequence` are.

Step t has sizes[t] rows, and the sizes never grow. h and c are (layers * directions, rows, size).
"""

import functools
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import ops
from ..backends.backward import TrainingBackend
from ..backends.base import Backend, Steps
from ..ops import gradients
from ..reference import State
from ..weights import LstmWeights

Layer = tuple[LstmWeights, ...]  # one for each direction
_REMEMBERED_TOKENS = 4096  # the plan of a larger call takes no time beside the call


class _Window(NamedTuple):
    steps: Steps
    places: tuple[slice | np.ndarray, ...]  # of the tokens that each direction reads


def with_gradients(
    backend: TrainingBackend, layer: Layer, x: Tensor, sizes: np.ndarray, state: State
) -> tuple[Tensor, State]:
    """One layer's outputs, (tokens, directions * width), and its final state."""
    # Reading each row from its end is a permutation that is its own inverse.
    mirrors = [torch.from_numpy(_places(sizes, 0, int(sizes[0]))[1]) for _ in layer[1:]]
    inputs = [x, *(x.index_select(0, mirror) for mirror in mirrors)]
    out, final = gradients.lstm(backend, inputs, None, sizes, state, layer)
    ahead, *behind = out.unbind()
    return torch.cat([ahead, *map(torch.index_select, behind, [0], mirrors)], dim=1), final


class PackedLayer:
    """A layer whose weights will not change."""

    def __init__(self, backend: Backend, layer: Layer) -> None:
        self._backend, self._lstm = backend, ops.Lstm(backend, *layer)

    def __call__(self, x: Tensor, sizes: np.ndarray, h: Tensor, c: Tensor) -> Tensor:
        """As `with_gradients`, but the state is updated in place."""
        backend, products, tokens = self._backend, self._lstm.inputs, x.numpy(force=True)
        plan = _remembered if len(tokens) <= _REMEMBERED_TOKENS else _windows
        windows = plan(sizes.tobytes(), backend.max_rows, backend.max_tokens)
        most = max(len(window.steps.index) for window in windows)
        gates = [backend.empty(most, product.width) for product in products]
        result = backend.empty(len(tokens), len(products) * h.shape[2])
        halves = result.numpy().reshape(len(tokens), len(products), -1)
        for steps, places in windows:
            for product, table, place in zip(products, gates, places, strict=False):
                product(torch.from_numpy(tokens[place]), table)
            for d, out in enumerate(self._lstm(gates, [steps] * len(gates), None, h, c).numpy()):
                halves[places[d], d] = out
        return result


def _windows(all_sizes: bytes, max_rows: int, max_tokens: int) -> Sequence[_Window]:
    """Few enough rows that their states stay in the cache, and a bounded number of tokens."""
    sizes, windows = np.frombuffer(all_sizes, np.int64), []
    rows = int(sizes[0])
    groups = -(-rows // max_rows)
    for first, end in pairwise(rows * i // groups for i in range(groups + 1)):
        own, places = sizes[sizes > first].clip(max=end) - first, _places(sizes, first, end)
        starts = np.concatenate([[0], own.cumsum()])
        cuts = np.flatnonzero(np.diff(starts[:-1] // max_tokens, prepend=-1))
        for a, b in pairwise([*cuts, len(own)]):
            slots = np.tile(np.arange(first, first + own[a], dtype=np.int64), (2, 1))
            steps = Steps(np.arange(starts[b] - starts[a], dtype=np.int64), own[a:b], slots)
            windows.append(_Window(steps, tuple(map(_slice, places[:, starts[a] : starts[b]]))))
    return windows


_remembered = functools.lru_cache(64)(_windows)


def _places(sizes: np.ndarray, first: int, end: int) -> np.ndarray:
    """(2, tokens): where each direction finds the tokens of these rows, in the order it reads."""
    own = sizes[sizes > first].clip(max=end) - first
    step = np.arange(len(own)).repeat(own)
    row = first + np.arange(len(step)) - (own.cumsum() - own)[step]
    lengths = (-sizes).searchsorted(-np.arange(first, end))[row - first]
    return (sizes.cumsum() - sizes)[np.stack([step, lengths - 1 - step])] + row


def _slice(places: np.ndarray) -> slice | np.ndarray:
    """A slice spares a copy."""
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places
