"""Packs weights for the C++ kernels, and launches them."""

import math
import os

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _native, threads
from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights
from .base import Backend, Packed
from .panels import BLOCK, COLUMNS, aligned, pack

PRECISIONS = ("fp32", "bf16", "int8")
TARGET_VARIABLE = "FLASH_ELMO_TARGET"


def targets() -> list[str]:
    """The instruction sets that may be used here, fastest first."""
    supported, forced = _native.targets(), os.environ.get(TARGET_VARIABLE)
    if forced and forced not in supported:
        raise ValueError(
            f"{TARGET_VARIABLE} is {forced!r}, but this CPU runs only {', '.join(supported)}."
        )
    return [forced] if forced else supported


class CpuBackend(Backend):
    device = torch.device("cpu")
    max_words = 1152
    max_rows = 144
    max_tokens = 576
    caches_words = True

    def __init__(self, target: str, precision: str) -> None:
        self.target, self.precision = target, precision
        self.name = f"cpu/{target}/{precision}"

    def launcher(self) -> _native.Launcher:
        return _native.Launcher(self.target, self.precision, threads.count())

    def empty(self, *shape: int) -> Tensor:
        return aligned(np.float32, *shape)

    def pack_char_conv(self, conv: CharConvWeights) -> Packed:
        filters = [pack([weight.flatten(0, 1)], [bias], "fp32") for weight, bias in conv.filters]
        return [conv.embedding.to(torch.float32, copy=True).contiguous(), *filters]

    def char_conv(
        self, ids: Tensor, packed: Packed, spans: list[int], counts: list[int], activation: str
    ) -> Tensor:
        out, first = self.empty(len(ids), sum(counts)), 0
        words, embedding, use_tanh = _read(ids), packed[0].numpy(), activation == "tanh"
        for weights, span, count in zip(packed[1:], spans, counts, strict=True):
            self.launcher().char_conv(
                words, embedding, weights.numpy(), span, first, count, use_tanh, out.numpy()
            )
            first += count
        return out

    def pack_highway(self, layer: HighwayWeights) -> Packed:
        biases = [layer.transform_bias, layer.carry_bias]
        return [pack([layer.transform, layer.carry], biases, self.precision)]

    def highway(self, x: Tensor, packed: Packed) -> Tensor:
        out = self.empty(*x.shape)
        self.launcher().highway(_read(x), packed[0].numpy(), out.numpy())
        return out

    def pack_linear(self, layer: LinearWeights) -> Packed:
        return [pack([layer.weight], [layer.bias], self.precision)]

    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: Tensor | None) -> None:
        places = np.arange(len(x), dtype=np.int64) if rows is None else _read(rows)
        self.launcher().linear(_read(x), packed[0].numpy(), places, out.numpy())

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
        projection = aligned(np.int32, len(groups) * len(groups[0]), *groups[0].shape[1:])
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
    ) -> Tensor:
        out = self.empty(2, index.shape[1], h.shape[2])
        skipped = out.numpy()[:, :0] if residual is None else _read(residual)
        for d in range(2):
            self.launcher().lstm(
                _read(gates[d]),
                _read(index)[d],
                _read(sizes),
                skipped[d],
                packed[2 * d].numpy(),
                packed[2 * d + 1].numpy(),
                _group_cells(c.shape[2]),
                clips[2 * d],
                clips[2 * d + 1],
                h.numpy()[d],
                c.numpy()[d],
                out.numpy()[d],
            )
        return out


def _group_cells(cells: int) -> int:
    """Up to 16 groups for the threads to share, large enough that adding them up is cheap."""
    return COLUMNS * math.ceil(max(cells / 16, min(cells, 128)) / COLUMNS)


def _read(x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.numpy(force=True))
