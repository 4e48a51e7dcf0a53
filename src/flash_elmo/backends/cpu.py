"""Packs weights for the C++ kernels, and launches them."""

import math
import os

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .. import _native, threads
from ..weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights
from .base import Backend, Kept, LstmGradients, Packed
from .panels import BLOCK, COLUMNS, WEIGHT_TYPES, aligned, pack, pack_groups

PRECISIONS = tuple(WEIGHT_TYPES)
_PRECISION_OF = {dtype: name for name, dtype in WEIGHT_TYPES.items()}
_KEPT_COLUMNS, _SHARE_FILTERS = BLOCK + COLUMNS, 32  # as in csrc/kernels.h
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
        spelled, embedding, use_tanh = _read(ids), packed[0].numpy(), activation == "tanh"
        for weights, span, count in zip(packed[1:], spans, counts, strict=True):
            self.launcher().char_conv(
                spelled,
                embedding,
                _words(weights),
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
        self.launcher().highway(_read(x), _words(packed[0]), out.numpy(), _or_empty(kept, 2))
        return out

    def pack_linear(self, layer: LinearWeights) -> Packed:
        # In int8 this small product would cause most of the word vector's error.
        return [pack([layer.weight], [layer.bias], self.precision.replace("int8", "bf16"))]

    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: Tensor | None) -> None:
        places = np.arange(len(x), dtype=np.int64) if rows is None else _read(rows)
        launcher = self.launcher(_PRECISION_OF[packed[0].dtype])
        launcher.linear(_read(x), _words(packed[0]), places, out.numpy())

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
        blocks, *block = _words(groups[0]).shape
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
        skipped = out.numpy()[:, :0] if residual is None else _read(residual)
        for d in range(2):
            self.launcher().lstm(
                _read(gates[d]),
                _read(index)[d],
                _read(sizes),
                skipped[d],
                _words(packed[2 * d]),
                _words(packed[2 * d + 1]),
                _group_cells(c.shape[2]),
                clips[2 * d],
                clips[2 * d + 1],
                h.numpy()[d],
                c.numpy()[d],
                out.numpy()[d],
                _or_empty(kept, 4)[d],
            )
        return out

    def char_conv_keeping(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Kept]:
        spans, counts = [len(w) for w, _ in conv.filters], [len(b) for _, b in conv.filters]
        kept, packed = self.empty(len(ids), sum(counts)), self.pack_char_conv(conv)
        return self.char_conv(ids, packed, spans, counts, conv.activation, kept), [kept]

    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, kept: Kept, grad: Tensor
    ) -> list[Tensor]:
        found, first = [torch.zeros_like(conv.embedding)], 0
        by_word = _read(out), _read(kept[0]), _read(grad)
        for weight, bias in conv.filters:
            filters = _read(weight.permute(2, 0, 1))
            grad_filters, grad_bias = self.empty(*filters.shape), self.empty(len(bias))
            shares = self.empty(math.ceil(len(bias) / _SHARE_FILTERS), *conv.embedding.shape)
            self.launcher().char_conv_backward(
                _read(ids),
                _read(conv.embedding),
                filters,
                first,
                conv.activation == "tanh",
                *by_word,
                grad_filters.numpy(),
                grad_bias.numpy(),
                shares.numpy(),
            )
            found[0] += shares.sum(0)
            found += [grad_filters.permute(1, 2, 0), grad_bias]
            first += len(bias)
        return found

    def highway_keeping(self, x: Tensor, layer: HighwayWeights) -> tuple[Tensor, Kept]:
        kept = self.empty(len(x), 2 * x.shape[1])
        return self.highway(x, self.pack_highway(layer), kept), [kept]

    def highway_backward(self, x: Tensor, kept: Kept, grad: Tensor) -> tuple[Tensor, Tensor]:
        sums, direct = self.empty(*kept[0].shape), self.empty(*x.shape)
        self.launcher().highway_backward(
            _read(x), _read(kept[0]), _read(grad), sums.numpy(), direct.numpy()
        )
        return sums, direct

    def lstm_keeping(
        self,
        inputs: list[Tensor],
        index: Tensor,
        sizes: Tensor,
        h: Tensor,
        c: Tensor,
        cells: tuple[LstmWeights, LstmWeights],
    ) -> tuple[Tensor, Kept]:
        gates = []
        for x, cell in zip(inputs, cells, strict=True):
            packed, width = self.pack_gates(cell)
            gates.append(self.empty(len(x), width))
            self.linear(x, packed, gates[-1], None)
        kept = self.empty(2, math.ceil(c.shape[2] / COLUMNS), index.shape[1], _KEPT_COLUMNS)
        clips = [clip for cell in cells for clip in (cell.cell_clip, cell.proj_clip)]
        packed = self.pack_lstm(*cells)
        return self.lstm(gates, index, sizes, None, h, c, packed, clips, kept), [kept]

    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, LstmWeights],
        out: Tensor,
        kept: Kept,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        count, width = cells[0].projection.shape
        group = BLOCK * math.ceil(count / 16 / BLOCK)
        found = LstmGradients(*(self.empty(*out.shape[:2], n) for n in (4 * count, width, count)))
        for d, cell in enumerate(cells):
            self.launcher().lstm_backward(
                _read(kept[0][d]),
                _read(sizes),
                _read(out[d]),
                _read(grad[d]),
                _words(pack([cell.projection.T], None, "fp32")),
                _words(pack_groups(cell.recurrent.T.unflatten(0, (4, count)), group)),
                group,
                cell.cell_clip,
                cell.proj_clip,
                *(part.numpy()[d] for part in (grad_h, grad_c, *found)),
            )
        return found


def _group_cells(cells: int) -> int:
    """Up to 16 groups for the threads to share, large enough that adding them up is cheap."""
    return COLUMNS * math.ceil(max(cells / 16, min(cells, 128)) / COLUMNS)


def _or_empty(kept: Tensor | None, dimensions: int) -> np.ndarray:
    """An array with no rows tells a kernel to keep nothing."""
    shape = (2, 0, 0, 0)[-dimensions:]
    return np.empty(shape, np.float32) if kept is None else kept.numpy()


def _words(packed: Tensor) -> np.ndarray:
    return packed.view(torch.int32).numpy()


def _read(x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.numpy(force=True))
