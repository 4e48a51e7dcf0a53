"""The C++ kernels for a caller that uses torch: on its threads, and with gradients."""

import copy

import numpy as np
import torch
from torch import Tensor

from ... import _native
from ...profiling import named
from ...weights import CharConvWeights, HighwayWeights, LstmWeights
from ..backward import TrainingBackend
from ..gradients import LstmGradients, Saved
from .forward import CpuForward
from .layers import as_input


class CpuBackend(CpuForward, TrainingBackend):
    beside_torch = True

    def with_relative_tanh(self) -> "CpuBackend":
        """One whose `lstm` keeps the digits of a quiet signal, as torch's LSTM does."""
        backend = copy.copy(self)
        backend.relative_tanh = True
        return backend

    def char_conv_saving(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Saved]:
        layer = self.char_conv(conv)
        saved = self._tensor(len(ids), layer.channels)
        return torch.from_numpy(layer(ids, saved.numpy())), [saved]

    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, saved: Saved, grad: Tensor
    ) -> list[Tensor]:
        grad_embedding = self._tensor(*conv.embedding.shape).zero_()
        found, first, grads = [grad_embedding], 0, as_input(grad)
        for weight, bias in conv.filters:
            filters = as_input(weight.permute(2, 0, 1))
            grad_filters, grad_bias = self._tensor(*filters.shape), self._tensor(len(bias))
            named("char_conv_backward", self.native.char_conv_backward)(
                self.launcher(),
                ids=as_input(ids),
                embedding=as_input(conv.embedding),
                filter=filters,
                first=first,
                activation=conv.activation,
                out=as_input(out),
                saved=as_input(saved[0]),
                grad=grads,
                grad_filter=grad_filters.numpy(),
                grad_bias=grad_bias.numpy(),
                grad_embedding=grad_embedding.numpy(),
            )
            found += [grad_filters.permute(1, 2, 0), grad_bias]
            first += len(bias)
        return found

    def highway_saving(self, x: Tensor, layer: HighwayWeights) -> tuple[Tensor, Saved]:
        saved = self._tensor(len(x), 2 * x.shape[1])
        return torch.from_numpy(self.highway(layer)(x, saved.numpy())), [saved]

    def highway_backward(self, x: Tensor, saved: Saved, grad: Tensor) -> tuple[Tensor, Tensor]:
        sums, direct = self._tensor(*saved[0].shape), self._tensor(*x.shape)
        named("highway_backward", self.native.highway_backward)(
            self.launcher(),
            x=as_input(x),
            saved=as_input(saved[0]),
            grad=as_input(grad),
            grad_sums=sums.numpy(),
            grad_x=direct.numpy(),
        )
        return sums, direct

    def allocate_saved(self, tokens: int, cells: int) -> np.ndarray:
        return self.empty(2, *_native.LstmLayer.saved_shape(tokens, cells))

    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, ...],
        out: Tensor,
        saved: Saved,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        count, width, projects = grad_c.shape[2], grad_h.shape[2], cells[0].projection.numel() > 0
        widths = 4 * count, width, count * projects
        found = LstmGradients(*(self._tensor(*out.shape[:2], n) for n in widths))
        for d, cell in enumerate(self.place(cells)):
            named("lstm_backward", self.native.lstm_backward)(
                self.launcher(),
                recurrent=cell.recurrent,
                projection=cell.projection,
                cell_clip=cell.cell_clip,
                proj_clip=cell.proj_clip,
                sizes=as_input(sizes),
                out=as_input(out[d]),
                saved=as_input(saved[0][d]),
                grad=as_input(grad[d]),
                grad_h=grad_h.numpy()[d],
                grad_c=grad_c.numpy()[d],
                grad_gates=found.gates.numpy()[d],
                grad_projected=found.projected.numpy()[d],
                unprojected=found.unprojected.numpy()[d],
            )
        return found

    def _tensor(self, *shape: int) -> Tensor:
        return torch.from_numpy(self.empty(*shape))
