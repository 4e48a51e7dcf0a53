"""Compares backends with the float64 reference, kernel by kernel and layer by layer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..arrays import Array
from ..backends.base import KernelBackend
from ..checks.tolerance import Error, compare
from ..engine.layers import Steps
from ..model import Model
from ..settings import Settings
from ..weights import Weights
from .exact import Exact

# An LSTM layer alone holds all its input products at once, so it reads only this many tokens.
_LSTM_TOKENS = 1024

Pair = tuple[str, Array, Tensor]  # a check's name, what the kernels give, and the exact result


class Check(NamedTuple):
    backend: str
    name: str
    error: Error


class Validator:
    """Holds the exact result of every stage for one model and text."""

    def __init__(self, weights: Weights, batch: list[list[str]]) -> None:
        self._weights, self._batch = weights, batch
        self._exact = exact = Exact(weights, batch)
        self._carried = exact.carried()
        ends = exact.lengths.cumsum(0).clamp(max=_LSTM_TOKENS).unique()
        self._lengths = ends.diff(prepend=ends.new_zeros(1))
        self._lstms = [self._exact_lstm(depth) for depth in range(len(weights.stack.layers))]

    def check(self, backend: KernelBackend) -> Iterator[Check]:
        weights = backend.place(self._weights)
        for pairs in self._kernels(backend, weights), self._layers(backend, weights):
            for name, ours, exact in pairs:
                yield Check(backend.name, name, compare(ours, exact, backend.precision))

    def _kernels(self, backend: KernelBackend, weights: Weights) -> Iterator[Pair]:
        """Each kernel gets the exact input, so an error is its own."""
        encoder, exact = weights.encoder, self._exact.stages
        given = [backend.place(stage.float()) for stage in exact]
        characters = np.ascontiguousarray(self._exact.ids[:, : encoder.max_characters])
        yield "char_conv", backend.char_conv(encoder.conv)(characters), exact[0]
        for k, layer in enumerate(encoder.highways):
            yield f"highway {k + 1}", backend.highway(layer)(given[k]), exact[k + 1]
        out = backend.empty(*exact[-1].shape)
        yield "linear", backend.linear(encoder.projection)(given[-2], out), exact[-1]
        steps = _in_step_order(self._lengths.numpy())
        for depth, cells in enumerate(weights.stack.layers):
            lstm = backend.lstm(*cells, of_words=depth == 0)
            x = backend.place(self._lstm_input(depth).float().contiguous())
            gates = [product(x, backend.empty(len(x), product.width)) for product in lstm.inputs]
            h, c = (backend.empty(2, len(self._lengths), n) for n in (lstm.width, lstm.cells))
            h[...] = c[...] = 0
            ours = lstm(gates, [steps, steps], None, h, c)
            yield f"lstm {depth + 1}", ours, self._lstms[depth][:, steps.index]

    def _layers(self, backend: KernelBackend, weights: Weights) -> Iterator[Pair]:
        """The whole model: stateless, and then from the state that one reading leaves."""

        def model(stateful: bool) -> Model:
            settings = Settings(backend.precision, cache_mb=0)
            return Model("validated", weights, settings, stateful, kernels=backend)

        fresh = np.concatenate(model(stateful=False).embed_batch(self._batch), axis=1)
        for depth, exact in enumerate(self._exact.fresh):
            yield f"layer {depth}", fresh[depth], exact
        reader = model(stateful=True)
        reader.embed_batch(self._batch)
        carried = np.concatenate(reader.embed_batch(self._batch), axis=1)
        for depth in range(1, len(carried)):
            yield f"layer {depth}, carried", carried[depth], self._carried[depth]

    def _lstm_input(self, depth: int) -> Tensor:
        """The forward half of the layer below, which both of a layer's cells read forwards."""
        return self._exact.marked_layers[depth, :_LSTM_TOKENS].chunk(2, dim=1)[0]

    def _exact_lstm(self, depth: int) -> Tensor:
        x, outputs = self._lstm_input(depth), []
        for cell in self._exact.stack.layers[depth]:
            rows, width, cells = len(self._lengths), len(cell.recurrent), len(cell.bias) // 4
            zero = x.new_zeros(rows, width), x.new_zeros(rows, cells)
            outputs.append(reference.lstm(x, self._lengths, zero, cell, backward=False)[0])
        return torch.stack(outputs)


def _in_step_order(lengths: np.ndarray) -> Steps:
    """For sentences that lie end to end. The kernels take the longest first."""
    order = np.argsort(-lengths, kind="stable")
    firsts = (lengths.cumsum() - lengths)[order]
    step, row = np.nonzero(np.arange(lengths.max())[:, None] < lengths[order])
    return Steps((firsts[row] + step).astype(np.int64), np.bincount(step).astype(np.int64))
