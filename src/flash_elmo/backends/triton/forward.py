"""Packs weights for the Triton kernels, and launches them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...arrays import Array
from ...kernels import char_conv, frames, highway, linear  # type: ignore[import-not-found]
from ...kernels.tiles import Tiles  # type: ignore[import-not-found]
from ...tensors import tensor
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights, clips_of
from .. import TOO_LARGE_FOR_FP16
from ..base import Packed, PackedLinear, PackedLstm, Steps
from ..on_tensors import TensorBackend
from .cuda import Gpu
from .padding import padded, padded_in_place, side_by_side, trimmed
from .time_loop import TimeLoop

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


class TritonForward(TensorBackend):
    max_words = 4096
    max_rows = 256
    max_tokens = 2048  # 268 MB of input products at the published size
    caches_words = False
    keeps_scratch = False
    shares_steps = False  # so both directions always take the same steps
    _packs_to_keep = True  # or else for one call, on one stream

    def __init__(self, gpu: Gpu, precision: str, tiles: Tiles) -> None:
        self.device, self.precision = gpu.device, precision
        self.name = f"triton/{gpu.device}/{precision}"
        self.gpu, self._tiles = gpu, tiles
        self._dtype = _DTYPES.get(precision, torch.float32)
        self._time_loop = TimeLoop(gpu, precision, tiles)

    def pack_char_conv(self, conv: CharConvWeights) -> Packed:
        embedding, weight, bias, spans = filter_table(conv, self._tiles["char_conv"].DEPTH)
        weights = self._finished(self._operands(embedding), self._operands(weight), bias, spans)
        return weights, sum(conv.sizes()[1]), conv.activation

    def char_conv(self, ids: Array, packed: Packed, kept: Tensor | None = None) -> Tensor:
        weights, count, activation = packed
        size, channels = weights[0].shape[1], weights[1].shape[1]
        out = self.empty(len(ids), channels)
        words = self.gpu.upload(tensor(ids)), self.gpu.upload(windows(tensor(ids)))
        sizes = *ids.shape, size, channels, int(activation == "tanh")
        arguments = *words, *weights, out, kept, *sizes
        self._launch(char_conv.char_conv, "char_conv", out.shape, *arguments)
        return trimmed(out, count)

    def pack_highway(self, layer: HighwayWeights) -> Packed:
        weight = self._matrices([layer.transform, layer.carry])
        return self._finished(weight, _biases([layer.transform_bias, layer.carry_bias]))

    def highway(self, x: Tensor, packed: Packed, kept: Tensor | None = None) -> Tensor:
        inputs = padded(x)
        out = self.empty(*inputs.shape)
        self._launch(highway.highway, "highway", out.shape, inputs, *packed, out, kept, *out.shape)
        return trimmed(out, x.shape[1])

    def pack_linear(self, layer: LinearWeights) -> Packed:
        weights = self._finished(self._matrices([layer.weight]), _biases([layer.bias]))
        return PackedLinear(weights, len(layer.bias))

    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: np.ndarray | None) -> None:
        places = (
            torch.arange(len(x), device=self.device)
            if rows is None
            else self.gpu.upload(tensor(rows))
        )
        (weight, bias), (depth, width) = packed.weights, packed.weights[0].shape
        with padded_in_place(out) as table:
            if not (self._tiles["linear"].cublas and self.gpu.cublas_gives(self.precision)):
                arguments = padded(x), weight, bias, places, table, len(x), depth, width
                self._launch(linear.linear, "linear", (len(x), width), *arguments)
                return
            result = table[: len(x)] if rows is None else self.empty(len(x), width)
            self.gpu.cublas(self._operands(padded(x)), weight, bias, result)
            if rows is not None:
                table.index_copy_(0, places, result)

    def pack_lstm(self, *cells: LstmWeights, of_words: bool = False) -> Packed:
        forward, backward = cells
        inputs = [self._pack_input(cell) for cell in (forward, backward)]
        weights = self._finished(
            *(self._matrices(cell.recurrent.chunk(4, dim=1)) for cell in cells),
            *(self._matrices([cell.projection]) for cell in cells),
        )
        return PackedLstm(inputs, (weights[:2], weights[2:], clips_of(cells)))

    def _pack_input(self, cell: LstmWeights) -> PackedLinear:
        weight = self._matrices(cell.input.chunk(4, dim=1))
        return PackedLinear(self._finished(weight, _biases(cell.bias.chunk(4))), weight.shape[1])

    def lstm(
        self,
        gates: list[Tensor],
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: Packed,
        kept: Tensor | None = None,
    ) -> Tensor:
        recurrent, projection, clips = packed.weights
        cells, width = projection[0].shape
        index = torch.from_numpy(np.stack([own.index for own in steps]))
        out = self.empty(2, index.shape[1], width)
        with self._states(h, c, steps) as (state, memory):
            tensors = {
                frames.GATES.value: [padded(table) for table in gates],
                frames.INDEX.value: list(self.gpu.upload(index)),
                frames.RECURRENT.value: recurrent,
                frames.PROJECTION.value: projection,
                frames.H.value: list(state),
                frames.C.value: list(memory),
                frames.HIDDEN.value: list(self.empty(*memory.shape).view(self._dtype)),
                frames.SHARES.value: self._shares(self._time_loop, state),
                frames.OUT.value: list(out),
            }
            if residual is not None:
                tensors[frames.RESIDUAL.value] = list(padded(residual))
            if kept is not None:
                tensors[frames.KEPT.value] = list(kept)
            self._time_loop.run(tensors, clips, steps[0].sizes, width, cells)
        return trimmed(out, h.shape[2])

    @contextmanager
    def _states(self, h: Tensor, c: Tensor, steps: list[Steps]) -> Iterator[list[Tensor]]:
        """The state of the rows that run, as the kernels update it: in order, and in place."""
        if steps[0].slots is None:
            with padded_in_place(h) as state, padded_in_place(c) as memory:
                yield [state, memory]
            return
        slots = np.stack([np.asarray(own.slots) for own in steps], axis=1) + np.array(
            [[0], [h.shape[1]]]
        )
        sources, targets = self.gpu.upload(torch.from_numpy(slots)).flatten(1)
        tables = [part.flatten(0, 1) for part in (h, c)]
        running = [padded(table.index_select(0, sources)) for table in tables]
        yield [part.unflatten(0, (2, -1)) for part in running]
        for table, part in zip(tables, running, strict=True):
            table.index_copy_(0, targets, part[:, : table.shape[1]])

    def _shares(self, loop: TimeLoop, h: Tensor) -> list[Tensor]:
        return list(self.empty(*h.shape[:2], loop.splits, h.shape[2]))

    def _launch(self, kernel: Any, name: str, results: Sequence[int], *arguments: Any) -> None:
        (rows, columns), tile = results, self._tiles[name]
        grid = columns // tile.COLUMNS, -(-rows // tile.ROWS)
        self.gpu.launch(kernel, grid, *arguments, **tile.constants(self.precision))

    def _matrices(self, matrices: Sequence[Tensor]) -> Tensor:
        return self._operands(side_by_side(matrices))

    def _operands(self, x: Tensor) -> Tensor:
        """What `kernels.arithmetic.operand` does."""
        x = x.to(self._dtype).contiguous()
        return to_tf32(x) if self.precision == "tf32" else x

    def _finished(self, *packed: Tensor) -> Packed:
        if self._packs_to_keep:
            halves = [x.isinf().any() for x in packed if x.dtype == torch.float16]
            if halves and torch.stack(halves).any():
                raise ValueError(TOO_LARGE_FOR_FP16)
            self.gpu.wait()  # any stream may read them from now on
        return list(packed)


def filter_table(conv: CharConvWeights, depth: int) -> Packed:
    """The embedding, then the filters side by side and widened to the widest, biases and spans."""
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


def to_tf32(x: Tensor) -> Tensor:
    rounded = ((x.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)
    return torch.where(x.isnan(), x, rounded)


def _biases(biases: Sequence[Tensor]) -> Tensor:
    return torch.cat([padded(bias) for bias in biases]).float()


def windows(ids: Tensor) -> Tensor:
    """For each word, the positions up to the first from which only its last id follows."""
    words = ids.numpy()
    ends = (words != words[:, -1:]) * np.arange(1, words.shape[1] + 1, dtype=np.int32)
    return torch.from_numpy(ends.max(axis=1) + 1)
