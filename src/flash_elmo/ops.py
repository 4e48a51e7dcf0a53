"""The operations, each with one signature on every backend, and its weights packed once.

They run as `torch.ops.flash_elmo.*`, which take `Backend`'s arguments after a handle to it.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .backends.base import Backend
from .weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, clips_of

_library = torch.library.Library("flash_elmo", "FRAGMENT")
_backends: "weakref.WeakValueDictionary[str, Backend]" = weakref.WeakValueDictionary()


def _define(name: str, schema: str, fake: Callable[..., Tensor | None]) -> Any:
    def run(handle: str, *arguments: Any) -> Tensor | None:
        return getattr(_backends[handle], name)(*arguments)

    _library.define(name + schema)
    _library.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"flash_elmo::{name}", fake, lib=_library)
    return getattr(torch.ops.flash_elmo, name).default


_char_conv = _define(
    "char_conv",
    "(str backend, Tensor ids, Tensor[] packed, int[] spans, int[] counts, str activation)"
    " -> Tensor",
    lambda _, ids, packed, spans, counts, activation: packed[0].new_empty(
        (ids.shape[0], sum(counts)), dtype=torch.float32
    ),
)
_highway = _define(
    "highway",
    "(str backend, Tensor x, Tensor[] packed) -> Tensor",
    lambda _, x, packed: x.new_empty(x.shape),
)
_linear = _define(
    "linear",
    "(str backend, Tensor x, Tensor[] packed, Tensor(a!) out, Tensor? rows) -> ()",
    lambda *_: None,
)
_lstm = _define(
    "lstm",
    "(str backend, Tensor[] gates, Tensor index, Tensor sizes, Tensor? residual,"
    " Tensor(a!) h, Tensor(b!) c, Tensor[] packed, float[] clips) -> Tensor",
    lambda _, gates, index, sizes, residual, h, *rest: h.new_empty(2, index.shape[1], h.shape[2]),
)


class _Operation:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._handle = backend, f"{backend.name}@{id(backend):x}"
        _backends[self._handle] = backend


class CharConv(_Operation):
    def __init__(self, backend: Backend, conv: CharConvWeights) -> None:
        super().__init__(backend)
        self._packed = backend.pack_char_conv(conv)
        self._spans, self._counts = conv.sizes()
        self._activation = conv.activation

    def __call__(self, ids: np.ndarray) -> Tensor:
        filters = self._packed, self._spans, self._counts, self._activation
        return _char_conv(self._handle, torch.from_numpy(ids), *filters)


class Highway(_Operation):
    def __init__(self, backend: Backend, layer: HighwayWeights) -> None:
        super().__init__(backend)
        self._packed = backend.pack_highway(layer)

    def __call__(self, x: Tensor) -> Tensor:
        return _highway(self._handle, x, self._packed)


class Linear(_Operation):
    """A product that is written into chosen rows of a table, `width` wide."""

    def __init__(self, backend: Backend, layer: LinearWeights | LstmWeights) -> None:
        super().__init__(backend)
        if isinstance(layer, LstmWeights):
            self._packed, self.width = backend.pack_gates(layer)
        else:
            self._packed, self.width = backend.pack_linear(layer), len(layer.bias)

    def __call__(self, x: Tensor, out: Tensor, rows: np.ndarray | None = None) -> Tensor:
        places = None if rows is None else torch.from_numpy(rows)
        _linear(self._handle, x, self._packed, out, places)
        return out


class Lstm(_Operation):
    """Both directions of one layer. `inputs[d]` makes the `gates[d]` that a call takes."""

    def __init__(self, backend: Backend, forward: LstmWeights, backward: LstmWeights) -> None:
        super().__init__(backend)
        self.inputs = [Linear(backend, forward), Linear(backend, backward)]
        self._packed = backend.pack_lstm(forward, backward)
        self._clips = clips_of([forward, backward])

    def __call__(
        self,
        gates: list[Tensor],
        index: np.ndarray,
        sizes: np.ndarray,
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
    ) -> Tensor:
        """`Backend.lstm` describes the arguments."""
        steps = torch.from_numpy(index), torch.from_numpy(sizes)
        return _lstm(self._handle, gates, *steps, residual, h, c, self._packed, self._clips)
