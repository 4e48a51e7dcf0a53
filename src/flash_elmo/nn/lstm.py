"""`LSTM`: torch's arguments, parameters and results, from our kernels."""

import math
import operator
import warnings
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.functional import dropout
from torch.nn.utils.rnn import PackedSequence

from ..arrays import Array, State
from ..backends.gradients import has_memory
from ..modules import weight_cache
from ..modules.tracing import untraced
from ..settings import CPU_PRECISIONS
from ..tensors import in_forward_mode
from ..weights import LstmWeights
from . import steps
from .arguments import BatchShape, Input, as_array, batch_shape_of
from .first_use import checked_kernels

Tensors = list[Tensor]
# The sizes from which our training is faster than torch's, as measured on two cores. The first two
# count the weights in one direction of the first layer.
_SMALL, _LARGE = 100_000, 1_000_000
_FEW_STEPS, _FEW_TOKENS = 8, 2000


def check_precision(precision: str) -> str:
    if precision not in CPU_PRECISIONS:
        raise ValueError(
            f"precision must be one of {', '.join(CPU_PRECISIONS)}, not {precision!r}."
        )
    return precision


class LSTM(torch.nn.LSTM):
    """A `torch.nn.LSTM` that runs on flash-elmo's kernels when it is in float32 on a CPU.

    `precision` is "fp32", "bf16", "int16" or "int8", and applies to calls that record no gradient.
    """

    precision = "fp32"
    _may_train_on_torch = False  # `accelerate` sets this, since it must not slow a model down.

    def __init__(self, *args: Any, precision: str = "fp32", **kwargs: Any) -> None:
        with torch.inference_mode(False):  # Weights made in that mode could never be trained.
            super().__init__(*args, **kwargs)
        self.precision = check_precision(precision)

    def refresh(self) -> None:
        """Drop the packed weights. The next call packs them again."""
        weight_cache.forget(self)

    def extra_repr(self) -> str:
        own = "" if self.precision == "fp32" else f", precision={self.precision!r}"
        return super().extra_repr() + own

    def __prepare_scriptable__(self) -> torch.nn.LSTM:
        plain = torch.nn.LSTM.__new__(torch.nn.LSTM)
        vars(plain).update(vars(self))
        return plain

    def _traced(self, input: Input, hx: State | None = None) -> Any:
        if isinstance(input, torch.fx.Proxy):  # Stay a single node, as torch's LSTM does.
            path = input.tracer.path_of_module(self)
            return input.tracer.create_proxy("call_module", path, (input, hx), {})
        return super().forward(input, hx)

    @partial(untraced, instead=_traced)
    def forward(self, input: Any, hx: State | None = None) -> Any:
        weights, is_packed = self._weights(), isinstance(input, PackedSequence)
        given = [input.data if is_packed else input, *(hx if isinstance(hx, (tuple, list)) else ())]
        shape = _suit_the_kernels(given + weights) and batch_shape_of(self, input, hx)
        if not shape:  # Torch's own LSTM also decides which arguments are errors.
            return super().forward(input, hx)
        if needs_grad := torch.is_grad_enabled() and any(x.requires_grad for x in given + weights):
            self._before_training(weights)
            if self._may_train_on_torch and _torch_trains_faster(self, shape, is_packed):
                return super().forward(input, hx)
        x, *state = given
        if is_packed and input.sorted_indices is not None:
            state = [part.index_select(1, input.sorted_indices) for part in state]
        out, h, c = (self._with_gradients if needs_grad else self._predict)(
            shape, x, state, weights
        )
        if (kind := type(x)) not in (Tensor, Parameter):  # Torch's operations keep a subclass.
            out, h, c = (part.as_subclass(kind) for part in (out, h, c))
        if is_packed:
            return PackedSequence(out, *input[1:]), self.permute_hidden((h, c), input[3])
        return out, (h, c)

    def _predict(
        self, shape: BatchShape, given: Tensor, state: Tensors, weights: Tensors
    ) -> Tensors:
        x = np.ascontiguousarray(shape.in_step_order(as_array(given)))
        if state:  # The kernels update a state in place, so they get a copy.
            h, c = as_array(state[0]).copy(), as_array(state[1]).copy()
        else:
            h, c = (np.zeros(size, np.float32) for size in shape.state_shapes)
        hs, cs = self._by_layer(h, shape), self._by_layer(c, shape)
        for i, layer in enumerate(self._packed_layers(weights)):
            if i and self.training:
                x = dropout(torch.from_numpy(x), self.dropout).numpy()
            x = layer(x, shape.batch_sizes, hs[i], cs[i])
        return [torch.from_numpy(part) for part in (shape.as_given(x), h, c)]

    def _before_training(self, weights: Tensors) -> None:
        if self.precision != "fp32":
            warnings.warn(
                f"This call records gradients, so the LSTM runs in fp32 and not {self.precision}. "
                "Use torch.no_grad() to make predictions.",
                stacklevel=1,
            )
        if any(weight.requires_grad for weight in weights):
            self.refresh()  # Training would soon outdate the packed copy.

    def _with_gradients(
        self, shape: BatchShape, x: Tensor, state: Tensors, weights: Tensors
    ) -> Tensors:
        x, *state = map(_own_copy, [x, *state])
        h, c = state or map(x.new_zeros, shape.state_shapes)
        x, backend, finals = shape.in_step_order(x), checked_kernels("fp32", needs_grad=True), []
        hs, cs = self._by_layer(h, shape), self._by_layer(c, shape)
        for i, layer in enumerate(self._layers(weights)):
            x = dropout(x, self.dropout) if i and self.training else x
            x, final = steps.with_gradients(backend, layer, x, shape.batch_sizes, (hs[i], cs[i]))
            finals.append(final)
        h, c = map(Tensor.view_as, map(torch.cat, zip(*finals, strict=True)), (h, c))
        # The results are copies, because callers use `detach_`, which a view refuses.
        out = x if len(shape.leading_axes) == 1 else shape.as_given(x).clone()
        return [out, h.clone(), c.clone()]

    def _by_layer(self, state: Array, shape: BatchShape) -> Array:
        """A part of the state as (layers, directions, rows, size)."""
        return state.reshape(self.num_layers, -1, shape.rows, state.shape[-1])

    def _packed_layers(self, weights: Tensors) -> list[steps.PackedLayer]:
        """A weight that is not a parameter may be made anew for each call, as in fastai."""
        backend = checked_kernels(check_precision(self.precision))
        stored: Tensors = [x for x in weights if type(x) is Parameter]
        computed = [x for x in weights if type(x) is not Parameter]

        def pack() -> list[steps.PackedLayer]:
            with torch.inference_mode(False), torch.no_grad():
                return [steps.PackedLayer(backend, layer) for layer in self._layers(weights)]

        return weight_cache.packed(self, weight_cache.Sources(stored, computed, backend.name), pack)

    def _weights(self) -> Tensors:
        """The current weights. Torch's check for a replaced one is slow, so ours comes first."""
        named = map(self._parameters.get, self._flat_weights_names)
        if any(map(operator.is_not, named, self._flat_weights)):
            self._update_flat_weights()
        return cast(Tensors, self._flat_weights)

    def _layers(self, weights: Tensors) -> list[steps.Layer]:
        rest = iter(weights)

        def cell() -> LstmWeights:
            inputs, recurrent = next(rest).T, next(rest).T
            bias = next(rest) + next(rest) if self.bias else inputs.new_zeros(inputs.shape[1])
            projection = next(rest).T if self.proj_size else inputs.new_zeros(self.hidden_size, 0)
            return LstmWeights(inputs, recurrent, bias, projection, math.inf, math.inf)

        directions = range(2 if self.bidirectional else 1)
        return [tuple(cell() for _ in directions) for _ in range(self.num_layers)]


def _torch_trains_faster(layer: LSTM, shape: BatchShape, is_packed: bool) -> bool:
    """Our call has more to set up. Torch's is quick on padded input, and slow on packed input."""
    width = layer.proj_size or layer.hidden_size
    weights = 4 * layer.hidden_size * (layer.input_size + width)
    if weights >= _LARGE:
        return False
    if is_packed:
        return len(shape.batch_sizes) < _FEW_STEPS
    return weights < _SMALL or math.prod(shape.leading_axes) < _FEW_TOKENS


def _own_copy(x: Tensor) -> Tensor:
    """A plain, contiguous copy, which the kernels may update in place."""
    plain = x if type(x) is Tensor else x.as_subclass(Tensor)
    return plain.clone(memory_format=torch.contiguous_format)


def _suit_the_kernels(tensors: Tensors) -> bool:
    """Whether the kernels can take these. It warns unless the cause is the device or the dtype."""
    for x in tensors:
        if not (isinstance(x, Tensor) and x.is_cpu and x.dtype is torch.float32):
            return False
    if torch.is_autocast_enabled("cpu") or in_forward_mode() or not all(map(_is_dense, tensors)):
        warnings.warn(
            "flash-elmo's LSTM has no kernels for autocast, forward-mode derivatives, torch.func's "
            "transforms or special tensors, so torch's own runs.",
            stacklevel=1,
        )
        return False
    return True


def _is_dense(x: Tensor) -> bool:
    """As `has_memory`, but without asking for a parameter's address, which counts as a write."""
    if type(x) is Parameter:
        return x.layout is torch.strided and x.untyped_storage().nbytes() > 0
    return has_memory(x)
