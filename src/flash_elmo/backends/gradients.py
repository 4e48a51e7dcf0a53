"""The operations with gradients, on any backend. The weights are packed anew for each call.

The kernels do what is recurrent, sparse or element by element. Large plain products are torch's.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from .. import reference
from ..reference import State
from ..tensors import tensor
from ..weights import (
    CharConvWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    tensors_of,
    with_tensors,
)

if TYPE_CHECKING:
    from .backward import TrainingBackend

T = TypeVar("T")
Tensors = Sequence[Tensor]
Gradients = Sequence[Tensor | None]  # None where none is wanted
Saved = list[Tensor]  # what a forward kernel leaves for its backward kernel, in its own layout


class LstmGradients(NamedTuple):
    """Plain products of these give the weights' gradients. Each is (directions, tokens, size)."""

    gates: Tensor  # of the gates' sums, ordered i, f, g, o
    projected: Tensor  # of the projection's result, before its clip
    unprojected: Tensor  # not a gradient: what the projection multiplied


def char_conv(backend: TrainingBackend, ids: np.ndarray, conv: CharConvWeights) -> Tensor:
    return _Apply.apply(_CharConv(backend, torch.from_numpy(ids), conv), *tensors_of(conv))[0]


def highway(backend: TrainingBackend, x: Tensor, layer: HighwayWeights) -> Tensor:
    return _Apply.apply(_Highway(backend), x, *layer)[0]


def linear(backend: TrainingBackend, x: Tensor, layer: LinearWeights) -> Tensor:
    return _Apply.apply(_Linear(backend), x, *layer)[0]


def lstm(
    backend: TrainingBackend,
    inputs: list[Tensor],
    index: np.ndarray | None,
    sizes: np.ndarray,
    state: State,
    cells: tuple[LstmWeights, ...],
) -> tuple[Tensor, State]:
    """As `lstm_saving`, with the final state. With no index, the inputs are in step order."""
    operation = _Lstm(backend, index, sizes, cells)
    out, h, c = _Apply.apply(operation, *state, *tensors_of(cells), *inputs)
    return out, (h, c)


class _Operation(Protocol):
    """`given` are the tensors that may need gradients, and `wanted` says which of them do."""

    def forward(self, given: Tensors) -> tuple[Tensors, Saved]: ...

    def backward(
        self, given: Tensors, out: Tensor, saved: Saved, grads: Tensors, wanted: Sequence[bool]
    ) -> Gradients: ...

    def reference(self, given: Tensors) -> Tensors: ...


class _Apply(torch.autograd.Function):
    """Joins one of the operations below to autograd."""

    @staticmethod
    def forward(ctx: Any, operation: _Operation, *given: Tensor) -> tuple[Tensor, ...]:
        outs, saved = operation.forward(given)
        ctx.operation, ctx.given = operation, len(given)
        ctx.save_for_backward(outs[0], *given, *saved)
        return tuple(outs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        out, *saved = ctx.saved_tensors
        given, saved = saved[: ctx.given], saved[ctx.given :]
        # Unless the graph is retained, this list now alone holds what the kernel saved.
        ctx.maybe_clear_saved_tensors()
        with torch.autocast(out.device.type, enabled=False):
            if torch.is_grad_enabled() or not all(map(has_memory, grads)):
                return None, *_by_reference(ctx.operation, given, grads)
            return None, *ctx.operation.backward(given, out, saved, grads, ctx.needs_input_grad[1:])


def has_memory(x: Tensor) -> bool:
    """Under `vmap`, a tensor has no memory of its own for a kernel to read."""
    try:
        return bool(x.data_ptr()) or not x.numel()
    except RuntimeError:
        return False


def _by_reference(operation: _Operation, given: Tensors, grads: Tensors) -> Gradients:
    warnings.warn(
        "flash-elmo has no kernels for create_graph=True or batched gradients, so the slower plain "
        'torch reference runs. With ELMo, backend="reference" chooses it without this warning.',
        stacklevel=1,
    )
    with torch.enable_grad():
        own = [x.view_as(x).requires_grad_() for x in given]  # so none is reached through another
        outs = operation.reference(own)
    again = torch.is_grad_enabled()
    return torch.autograd.grad(outs, own, grads, create_graph=again, allow_unused=True)


class _CharConv(NamedTuple):
    backend: TrainingBackend
    ids: Tensor
    conv: CharConvWeights

    def forward(self, given: Tensors) -> tuple[Tensors, Saved]:
        out, saved = self.backend.char_conv_saving(self.ids, self.conv)
        return (out,), saved

    def backward(
        self, given: Tensors, out: Tensor, saved: Saved, grads: Tensors, wanted: Sequence[bool]
    ) -> Gradients:
        return self.backend.char_conv_backward(self.ids, self.conv, out, saved, *grads)

    def reference(self, given: Tensors) -> Tensors:
        return [reference.char_conv(self.ids.to(given[0].device), with_tensors(self.conv, given))]


class _Highway(NamedTuple):
    backend: TrainingBackend

    def forward(self, given: Tensors) -> tuple[Tensors, Saved]:
        out, saved = self.backend.highway_saving(given[0], HighwayWeights(*given[1:]))
        return (out,), saved

    def backward(
        self, given: Tensors, out: Tensor, saved: Saved, grads: Tensors, wanted: Sequence[bool]
    ) -> Gradients:
        x, transform, _, carry, _ = given
        sums, grad_x = self.backend.highway_backward(x, saved, *grads)
        found = [grad_x if wanted[0] else None]
        for weight, part, at in zip((transform, carry), sums.chunk(2, dim=1), (1, 3), strict=True):
            if wanted[0]:
                grad_x += self.backend.product(part, weight.T)
            found.append(_weight_gradient(self.backend, weight, x, part) if wanted[at] else None)
            found.append(part.sum(0) if wanted[at + 1] else None)
        return found

    def reference(self, given: Tensors) -> Tensors:
        return [reference.highway(given[0], HighwayWeights(*given[1:]))]


class _Linear(NamedTuple):
    """Its result comes from the kernel, because torch's product would follow `allow_tf32`."""

    backend: TrainingBackend

    def forward(self, given: Tensors) -> tuple[Tensors, Saved]:
        x, layer = given[0], self.backend.for_one_call().linear(LinearWeights(*given[1:]))
        return (tensor(layer(x, self.backend.empty(len(x), layer.width))),), []

    def backward(
        self, given: Tensors, out: Tensor, saved: Saved, grads: Tensors, wanted: Sequence[bool]
    ) -> Gradients:
        (x, weight, _), (grad,) = given, grads
        return [
            self.backend.product(grad, weight.T) if wanted[0] else None,
            _weight_gradient(self.backend, weight, x, grad) if wanted[1] else None,
            grad.sum(0) if wanted[2] else None,
        ]

    def reference(self, given: Tensors) -> Tensors:
        return [reference.linear(given[0], LinearWeights(*given[1:]))]


class _Lstm(NamedTuple):
    """It is given h and c, then the cells' weights, then each direction's inputs."""

    backend: TrainingBackend
    rows: np.ndarray | None
    sizes: np.ndarray
    cells: tuple[LstmWeights, ...]

    def forward(self, given: Tensors) -> tuple[Tensors, Saved]:
        h, c = _copies(given[:2])
        steps = self._index(), torch.from_numpy(self.sizes)
        out, saved = self.backend.lstm_saving(self._inputs(given), *steps, h, c, self.cells)
        return (out, h, c), saved

    def backward(
        self, given: Tensors, out: Tensor, saved: Saved, grads: Tensors, wanted: Sequence[bool]
    ) -> Gradients:
        h, grad_state, sizes = given[0], _copies(grads[1:]), torch.from_numpy(self.sizes)
        found = self.backend.lstm_backward(sizes, self.cells, out, saved, grads[0], *grad_state)
        places = self._index(), self._earlier(h.shape[1])
        index, earlier = (x.to(out.device, non_blocking=True) for x in places)
        # A step's memory peaks here, so each large temporary goes as soon as it has been used.
        saved.clear()
        gates, grad_projections = found.gates, self._projection_gradients(found, wanted)
        del found
        grad_inputs, grad_weights = [], []
        for d, (x, cell) in enumerate(zip(self._inputs(given), self.cells, strict=True)):
            needs_input, needs_recurrent, needs_bias = wanted[2 + 4 * d : 5 + 4 * d]
            needs_x = self._inputs(wanted)[d]
            by_input = gates[d]
            if self.rows is not None and (needs_x or needs_input):
                by_input = x.new_zeros(len(x), gates.shape[2]).index_add_(0, index[d], gates[d])
            grad_inputs.append(self.backend.product(by_input, cell.input.T) if needs_x else None)
            grad_input = (
                _weight_gradient(self.backend, cell.input, x, by_input) if needs_input else None
            )
            grad_bias, grad_recurrent = by_input.sum(0) if needs_bias else None, None
            del by_input
            if needs_recurrent:
                before = torch.cat([h[d], out[d]])[earlier]
                grad_recurrent = _weight_gradient(self.backend, cell.recurrent, before, gates[d])
            grad_weights += [grad_input, grad_recurrent, grad_bias, grad_projections[d]]
        return *grad_state, *grad_weights, *grad_inputs

    def reference(self, given: Tensors) -> Tensors:
        directions = []
        for d, cell in enumerate(with_tensors(self.cells, given[2:])):
            x, h, c = self._inputs(given)[d][self._index()[d]], given[0][d], given[1][d]
            outs = [h[:0]]
            for some in x.split(self.sizes.tolist()):
                rows = len(some)
                new = reference.lstm_step(some, h[:rows], c[:rows], cell)
                h, c = torch.cat([new[0], h[rows:]]), torch.cat([new[1], c[rows:]])
                outs.append(new[0])
            directions.append((torch.cat(outs), h, c))
        return [torch.stack(both) for both in zip(*directions, strict=True)]

    def _inputs(self, given: Sequence[T]) -> list[T]:
        return list(given[-len(self.cells) :])

    def _projection_gradients(self, found: LstmGradients, wanted: Sequence[bool]) -> Gradients:
        sides = zip(self.cells, found.unprojected, found.projected, wanted[5::4], strict=True)
        return [
            _weight_gradient(self.backend, c.projection, x, g) if want and x.shape[1] else None
            for c, x, g, want in sides
        ]

    def _index(self) -> Tensor:
        if self.rows is None:
            return torch.arange(self.sizes.sum(), device="cpu").repeat(len(self.cells), 1)
        return torch.from_numpy(self.rows)

    def _earlier(self, rows: int) -> Tensor:
        """Where each token's previous h is, among the first state's rows and then the outputs."""
        back = np.repeat(np.concatenate([[rows], self.sizes])[:-1], self.sizes)
        return torch.from_numpy(rows + np.arange(len(back)) - back)


def _copies(state: Tensors) -> list[Tensor]:
    """For a kernel to update in place."""
    return [part.clone(memory_format=torch.contiguous_format) for part in state]


def _weight_gradient(backend: TrainingBackend, weight: Tensor, x: Tensor, grad: Tensor) -> Tensor:
    """In the weight's own layout, so that autograd keeps it without a copy."""
    return backend.product(grad.T, x).T if weight.stride(0) == 1 else backend.product(x.T, grad)
