"""Packs weights for the C++ kernels, and launches them."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ... import _native, threads
from ...weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights
from ..base import Backend, Packed
from .panels import BLOCK, COLUMNS, WEIGHT_TYPES, aligned, pack

_PRECISION_OF = {dtype: name for name, dtype in WEIGHT_TYPES.items()}


class CpuForward(Backend):
    device = torch.device("cpu")
    max_words = 1152
    max_rows = 144
    max_tokens = 576
    caches_words = True

    def __init__(self, target: str, precision: str) -> None:
        self.target, self.precision = target, precision
        self.name = f"cpu/{target}/{precision}"

    def threads(self) -> int:
        return threads.count()

    def launcher(self, precision: str | None = None) -> _native.Launcher:
        return _native.Launcher(self.target, precision or self.precision, threads.count())

    def empty(self, *shape: int) -> Tensor:
        return aligned(np.float32, *shape)

    def pack_char_conv(self, conv: CharConvWeights) -> Packed:
        filters = [pack([weight.flatten(0, 1)], [bias], "fp32") for weight, bias in conv.filters]
        return [conv.embedding.to(torch.float32, copy=True).contiguous(), *filters]

    def char_conv(
        self,
        ids: Tensor,
        packed: Packed,
        spans: list[int],
        counts: list[int],
        activation: str,
        kept: Tensor | None = None,
    ) -> Tensor:
        out, first = self.empty(len(ids), sum(counts)), 0
        spelled, embedding, use_tanh = as_input(ids), packed[0].numpy(), activation == "tanh"
        for weights, span, count in zip(packed[1:], spans, counts, strict=True):
            self.launcher().char_conv(
                spelled,
                embedding,
                as_words(weights),
                span,
                first,
                count,
                use_tanh,
                out.numpy(),
                _or_empty(kept, 2),
            )
            first += count
        return out

    def pack_highway(self, layer: HighwayWeights) -> Packed:
        biases = [layer.transform_bias, layer.carry_bias]
        return [pack([layer.transform, layer.carry], biases, self.precision)]

    def highway(self, x: Tensor, packed: Packed, kept: Tensor | None = None) -> Tensor:
        out = self.empty(*x.shape)
        self.launcher().highway(as_input(x), as_words(packed[0]), out.numpy(), _or_empty(kept, 2))
        return out

    def pack_linear(self, layer: LinearWeights) -> Packed:
        # In int8 this small product would cause most of the word vector's error.
        return [pack([layer.weight], [layer.bias], self.precision.replace("int8", "bf16"))]

    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: Tensor | None) -> None:
        places = np.arange(len(x), dtype=np.int64) if rows is None else as_input(rows)
        launcher = self.launcher(_PRECISION_OF[packed[0].dtype])
        launcher.linear(as_input(x), as_words(packed[0]), places, out.numpy())

    def pack_gates(self, cell: LstmWeights) -> tuple[Packed, int]:
        packed = pack(list(cell.input.chunk(4, dim=1)), list(cell.bias.chunk(4)), self.precision)
        # Rows a power of two apart would all fall in the same cache sets.
        return [packed], (len(packed) + 1) * BLOCK

    def pack_lstm(self, forward: LstmWeights, backward: LstmWeights) -> Packed:
        return [*self._pack_cell(forward), *self._pack_cell(backward)]

    def _pack_cell(self, cell: LstmWeights) -> Packed:
        size = _group_cells(len(cell.projection))
        groups = [
            pack([pad(group, (0, 0, 0, size - len(group)))], None, self.precision)
            for group in cell.projection.split(size)
        ]
        blocks, *block = as_words(groups[0]).shape
        projection = aligned(np.int32, len(groups) * blocks, *block).view(groups[0].dtype)
        torch.cat(groups, out=projection)
        return [pack(list(cell.recurrent.chunk(4, dim=1)), None, self.precision), projection]

    def lstm(
        self,
        gates: list[Tensor],
        index: Tensor,
        sizes: Tensor,
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: Packed,
        clips: list[float],
        kept: Tensor | None = None,
    ) -> Tensor:
        out = self.empty(2, index.shape[1], h.shape[2])
        skipped = out.numpy()[:, :0] if residual is None else as_input(residual)
        for d in range(2):
            self.launcher().lstm(
                as_input(gates[d]),
                as_input(index)[d],
                as_input(sizes),
                skipped[d],
                as_words(packed[2 * d]),
                as_words(packed[2 * d + 1]),
                _group_cells(c.shape[2]),
                clips[2 * d],
                clips[2 * d + 1],
                h.numpy()[d],
                c.numpy()[d],
                out.numpy()[d],
                _or_empty(kept, 4)[d],
            )
        return out


def _group_cells(cells: int) -> int:
    """Up to 16 groups for the threads to share, large enough that adding them up is cheap."""
    return COLUMNS * math.ceil(max(cells / 16, min(cells, 128)) / COLUMNS)


def _or_empty(kept: Tensor | None, dimensions: int) -> np.ndarray:
    """An array with no rows tells a kernel to keep nothing."""
    shape = (2, 0, 0, 0)[-dimensions:]
    return np.empty(shape, np.float32) if kept is None else kept.numpy()


def as_words(packed: Tensor) -> np.ndarray:
    return packed.view(torch.int32).numpy()


def as_input(x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.numpy(force=True))
