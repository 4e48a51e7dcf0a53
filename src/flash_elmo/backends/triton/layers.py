"""The layers on the Triton kernels. Each packs its weights when it is made."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...arrays import Array, sent
from ...engine.layers import Steps
from ...kernels import char_conv, frames, highway, linear  # type: ignore[import-not-found]
from ...profiling import named
from ...weights import CharConvWeights, HighwayWeights, LstmWeights, clips_of
from .padding import padded, padded_in_place, trimmed

if TYPE_CHECKING:
    from .forward import TritonForward


class CharConv:
    def __init__(self, backend: "TritonForward", conv: CharConvWeights) -> None:
        embedding, weight, bias, spans = filter_table(conv, backend.tiles["char_conv"].DEPTH)
        operands = backend.operands(embedding), backend.operands(weight)
        self._backend, self._weights = backend, backend.finished(*operands, bias, spans)
        self._channels, self._is_tanh = sum(conv.sizes()[1]), conv.activation == "tanh"
        self._character_size, self.padded_channels = embedding.shape[1], weight.shape[1]

    def __call__(self, ids: Array, saved: Tensor | None = None) -> Tensor:
        backend = self._backend
        out = backend.empty(len(ids), self.padded_channels)
        ids = np.asarray(ids)
        words = backend.gpu.upload_together([ids, distinct_windows(ids)])
        sizes = *ids.shape, self._character_size, self.padded_channels, int(self._is_tanh)
        arguments = *words, *self._weights, out, saved, *sizes
        backend.launch(char_conv.char_conv, "char_conv", out.shape, *arguments)
        return trimmed(out, self._channels)


class Highway:
    def __init__(self, backend: "TritonForward", layer: HighwayWeights) -> None:
        weight = backend.matrices([layer.transform, layer.carry])
        bias = _biases([layer.transform_bias, layer.carry_bias])
        self._backend, self._weights = backend, backend.finished(weight, bias)
        self.saved_width = weight.shape[1]

    def __call__(self, x: Tensor, saved: Tensor | None = None) -> Tensor:
        inputs = padded(x)
        out = self._backend.empty(*inputs.shape)
        arguments = inputs, *self._weights, out, saved, *out.shape
        self._backend.launch(highway.highway, "highway", out.shape, *arguments)
        return trimmed(out, x.shape[1])


class Linear:
    """An LSTM's input product has four `parts`, its gates, and each is padded by itself."""

    def __init__(
        self, backend: "TritonForward", weight: Tensor, bias: Tensor, parts: int = 1
    ) -> None:
        packed = backend.matrices(weight.chunk(parts, dim=1)), _biases(bias.chunk(parts))
        self._backend, (self._weight, self._bias) = backend, backend.finished(*packed)
        self.width = len(bias) if parts == 1 else self._weight.shape[1]

    def __call__(self, x: Tensor, out: Tensor, rows: np.ndarray | None = None) -> Tensor:
        backend, (depth, width) = self._backend, self._weight.shape
        if rows is None or np.array_equal(rows, np.arange(len(x))):
            rows, places = None, backend.gpu.arange(len(x))
        else:
            places = backend.gpu.upload(torch.from_numpy(rows))
        with padded_in_place(out) as table:
            if backend.tiles["linear"].cublas and backend.gpu.cublas_gives(backend.precision):
                result = table[: len(x)] if rows is None else backend.empty(len(x), width)
                backend.gpu.cublas(backend.operands(padded(x)), self._weight, self._bias, result)
                if rows is not None:
                    table.index_copy_(0, places, result)
            else:
                arguments = padded(x), self._weight, self._bias, places, table, len(x), depth, width
                backend.launch(linear.linear, "linear", (len(x), width), *arguments)
        return out


class Lstm:
    """One layer's directions, which all take the same steps with the same slots."""

    def __init__(self, backend: "TritonForward", *directions: LstmWeights) -> None:
        self._backend, self._clips = backend, clips_of(directions)
        self.cells, self.width = len(directions[0].projection), len(directions[0].recurrent)
        self.inputs = [Linear(backend, x.input, x.bias, parts=4) for x in directions]
        weights = backend.finished(
            *(backend.matrices(x.recurrent.chunk(4, dim=1)) for x in directions),
            *(backend.matrices([x.projection]) for x in directions),
        )
        self._recurrent, self._projection = weights[: len(directions)], weights[len(directions) :]

    def __call__(
        self,
        gates: list[Tensor],
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        saved: Tensor | None = None,
    ) -> Tensor:
        backend, (cells, width) = self._backend, self._projection[0].shape
        index = [own.index for own in steps]
        if isinstance(index[0], np.ndarray):
            index = backend.gpu.upload_together(index)
        out = backend.empty(len(index), len(index[0]), width)
        with self._states(h, c, steps) as (padded_h, padded_c):
            tensors = {
                frames.GATES.value: [padded(table) for table in gates],
                frames.INDEX.value: index,
                frames.RECURRENT.value: self._recurrent,
                frames.PROJECTION.value: self._projection,
                frames.H.value: list(padded_h),
                frames.C.value: list(padded_c),
                frames.HIDDEN.value: list(backend.empty(*padded_c.shape).view(backend.dtype)),
                frames.SHARES.value: backend.partial_sums(backend.time_loop, padded_h),
                frames.OUT.value: list(out),
            }
            if residual is not None:
                tensors[frames.RESIDUAL.value] = list(padded(residual))
            if saved is not None:
                tensors[frames.SAVED.value] = list(saved)[: len(index)]
            named("lstm", backend.time_loop.run)(tensors, self._clips, steps[0].sizes, width, cells)
        return trimmed(out, h.shape[2])

    def from_inputs(
        self, x: Tensor, steps: list[Steps], residual: Tensor | None, h: Tensor, c: Tensor
    ) -> Tensor:
        gates = [
            product(inputs, self._backend.empty(len(inputs), product.width))
            for inputs, product in zip(x, self.inputs, strict=True)
        ]
        return self(gates, steps, residual, h, c)

    @contextmanager
    def _states(self, h: Tensor, c: Tensor, steps: list[Steps]) -> Iterator[list[Tensor]]:
        """The state of the rows that run, as the kernels update it: in order, and in place."""
        if steps[0].slots is None:
            with padded_in_place(h) as padded_h, padded_in_place(c) as padded_c:
                yield [padded_h, padded_c]
            return
        sources, targets = sent(steps[0].slots, h.device)
        running = [padded(table.index_select(1, sources)) for table in (h, c)]
        yield running
        for table, part in zip((h, c), running, strict=True):
            table.index_copy_(1, targets, part[..., : table.shape[2]])


def filter_table(conv: CharConvWeights, depth: int) -> list[Tensor]:
    """The character embedding, the filters' weights, their biases, and each filter's width.

    The filters stand side by side in one matrix, each padded with zeros to the widest.
    """
    spare = -conv.embedding.shape[1] % depth
    widest = max(len(weight) for weight, _ in conv.filters)
    weights = [pad(w, (0, 0, 0, spare, 0, widest - len(w))) for w, _ in conv.filters]
    spans = [torch.full_like(b, len(w), dtype=torch.int32) for w, b in conv.filters]
    return [
        pad(conv.embedding, (0, spare)).contiguous(),
        padded(torch.cat(weights, dim=2).flatten(0, 1)),
        _biases([torch.cat([bias for _, bias in conv.filters])]),
        padded(torch.cat(spans)),
    ]


def _biases(biases: Sequence[Tensor]) -> Tensor:
    return torch.cat([padded(bias) for bias in biases]).float()


def distinct_windows(ids: np.ndarray) -> np.ndarray:
    """How many of each word's positions the filters must visit.

    A word ends in a run of padding characters, and every window that starts there is the same.
    """
    ends = (ids != ids[:, -1:]) * np.arange(1, ids.shape[1] + 1, dtype=np.int32)
    return ends.max(axis=1) + 1
