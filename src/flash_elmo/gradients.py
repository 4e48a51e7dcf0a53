"""The operations with gradients, on any backend. The weights are packed anew for each call.

The kernels do what is recurrent, sparse or element by element. Large plain products are torch's.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from .backends.base import Backend
from .reference import State
from .weights import CharConvWeights, HighwayWeights, LstmWeights, tensors_of, with_tensors


def char_conv(backend: Backend, ids: np.ndarray, conv: CharConvWeights) -> Tensor:
    return _CharConv.apply(backend, torch.from_numpy(ids), conv, *tensors_of(conv))


def highway(backend: Backend, x: Tensor, layer: HighwayWeights) -> Tensor:
    return _Highway.apply(backend, x, *layer)


def lstm(
    backend: Backend,
    inputs: list[Tensor],
    index: np.ndarray | None,
    sizes: np.ndarray,
    state: State,
    cells: tuple[LstmWeights, LstmWeights],
) -> tuple[Tensor, State]:
    """As `Backend.lstm_keeping`, with the final state. With no index, the inputs are in order."""
    out, h, c = _Lstm.apply(backend, index, sizes, cells, *inputs, *state, *tensors_of(cells))
    return out, (h, c)


class _CharConv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, backend: Backend, ids: Tensor, conv: CharConvWeights, *weights: Tensor
    ) -> Tensor:
        out, kept = backend.char_conv_keeping(ids, conv)
        ctx.backend, ctx.conv, ctx.count = backend, conv, len(weights)
        ctx.save_for_backward(ids, out, *weights, *kept)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        ids, out, *rest = ctx.saved_tensors
        conv, kept = with_tensors(ctx.conv, rest[: ctx.count]), rest[ctx.count :]
        return None, None, None, *ctx.backend.char_conv_backward(ids, conv, out, kept, grad)


class _Highway(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, backend: Backend, x: Tensor, *layer: Tensor) -> Tensor:
        out, kept = backend.highway_keeping(x, HighwayWeights(*layer))
        ctx.backend = backend
        ctx.save_for_backward(x, layer[0], layer[2], *kept)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, transform, carry, *kept = ctx.saved_tensors
        sums, grad_x = ctx.backend.highway_backward(x, kept, grad)
        found = []
        for weight, part in zip((transform, carry), sums.chunk(2, dim=1), strict=True):
            grad_x.addmm_(part, weight.T)
            found += [_weight_gradient(weight, x, part), part.sum(0)]
        return None, grad_x, *found


class _Lstm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        backend: Backend,
        index: np.ndarray | None,
        sizes: np.ndarray,
        cells: tuple[LstmWeights, LstmWeights],
        *tensors: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        inputs = list(tensors[:2])
        h, c = (part.clone(memory_format=torch.contiguous_format) for part in tensors[2:4])
        rows = np.tile(np.arange(sizes.sum(), dtype=np.int64), (2, 1)) if index is None else index
        out, kept = backend.lstm_keeping(
            inputs, torch.from_numpy(rows), torch.from_numpy(sizes), h, c, cells
        )
        ctx.backend, ctx.index, ctx.sizes, ctx.cells = backend, index, sizes, cells
        ctx.save_for_backward(out, *tensors, *kept)
        return out, h, c

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, *grad_state: Tensor) -> tuple[Tensor | None, ...]:
        out, *saved = ctx.saved_tensors
        inputs, h, cells, kept = (
            saved[:2],
            saved[2],
            with_tensors(ctx.cells, saved[4:12]),
            saved[12:],
        )
        grad_h, grad_c = (part.clone(memory_format=torch.contiguous_format) for part in grad_state)
        found = ctx.backend.lstm_backward(
            torch.from_numpy(ctx.sizes), cells, out, kept, grad, grad_h, grad_c
        )
        earlier = _earlier(ctx.sizes, h.shape[1]).to(out.device)
        grad_inputs, grad_weights = [], []
        for d, (x, cell) in enumerate(zip(inputs, cells, strict=True)):
            gates = by_input = found.gates[d]
            if ctx.index is not None:
                rows = torch.from_numpy(ctx.index[d]).to(out.device)
                by_input = gates.new_zeros(len(x), gates.shape[1]).index_add_(0, rows, gates)
            grad_inputs.append(by_input @ cell.input.T)
            grad_weights += [
                _weight_gradient(cell.input, x, by_input),
                _weight_gradient(cell.recurrent, torch.cat([h[d], out[d]])[earlier], gates),
                by_input.sum(0),
                _weight_gradient(cell.projection, found.unprojected[d], found.projected[d]),
            ]
        return None, None, None, None, *grad_inputs, grad_h, grad_c, *grad_weights


def _earlier(sizes: np.ndarray, rows: int) -> Tensor:
    """Where each token's previous h is, among the first state's rows followed by the outputs."""
    back = np.repeat(np.concatenate([[rows], sizes[:-1]])[: len(sizes)], sizes)
    return torch.from_numpy(rows + np.arange(len(back)) - back)


def _weight_gradient(weight: Tensor, x: Tensor, grad: Tensor) -> Tensor:
    """In the weight's own layout, so that autograd keeps it without a copy."""
    return (grad.T @ x).T if weight.stride(0) == 1 else x.T @ grad
