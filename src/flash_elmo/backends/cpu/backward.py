"""Launches the C++ kernels for training."""

import math

import torch
from torch import Tensor

from ...weights import CharConvWeights, HighwayWeights, LstmWeights
from ..backward import Kept, LstmGradients, TrainingBackend
from .forward import CpuForward, as_input
from .panels import BLOCK, COLUMNS, NO_MATRIX, pack, pack_groups

_KEPT_COLUMNS, _SHARE_FILTERS = BLOCK + COLUMNS, 32  # as in csrc/kernels.h


class CpuBackend(CpuForward, TrainingBackend):
    def char_conv_keeping(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Kept]:
        spans, counts = conv.sizes()
        kept, packed = self.empty(len(ids), sum(counts)), self.pack_char_conv(conv)
        return self.char_conv(ids, packed, spans, counts, conv.activation, kept), [kept]

    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, kept: Kept, grad: Tensor
    ) -> list[Tensor]:
        found, first = [torch.zeros_like(conv.embedding)], 0
        by_word = as_input(out), as_input(kept[0]), as_input(grad)
        for weight, bias in conv.filters:
            filters = as_input(weight.permute(2, 0, 1))
            grad_filters, grad_bias = self.empty(*filters.shape), self.empty(len(bias))
            shares = self.empty(math.ceil(len(bias) / _SHARE_FILTERS), *conv.embedding.shape)
            self.launcher().char_conv_backward(
                as_input(ids),
                as_input(conv.embedding),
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
            as_input(x), as_input(kept[0]), as_input(grad), sums.numpy(), direct.numpy()
        )
        return sums, direct

    def lstm_room(self, tokens: int, cells: int) -> Tensor:
        return self.empty(2, math.ceil(cells / COLUMNS), tokens, _KEPT_COLUMNS)

    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, ...],
        out: Tensor,
        kept: Kept,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        count, width, projects = grad_c.shape[2], grad_h.shape[2], cells[0].projection.numel() > 0
        group = BLOCK * math.ceil(count / 16 / BLOCK)  # up to 16 groups, as going forward
        widths = 4 * count, width, count * projects
        found = LstmGradients(*(self.empty(*out.shape[:2], n) for n in widths))
        for d, cell in enumerate(cells):
            self.launcher().lstm_backward(
                as_input(kept[0][d]),
                as_input(sizes),
                as_input(out[d]),
                as_input(grad[d]),
                pack([cell.projection.T], None, "fp32") if projects else NO_MATRIX,
                pack_groups(cell.recurrent.T.unflatten(0, (4, count)), group),
                group,
                cell.cell_clip,
                cell.proj_clip,
                *(part.numpy()[d] for part in (grad_h, grad_c, *found)),
            )
        return found
