"""`LSTM`: torch's arguments, parameters and results, from our kernels."""

import functools
import math
import sys
import warnings
import weakref
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import dropout
from torch.nn.utils.rnn import PackedSequence

from ..backends import cpu, in_forward_mode
from ..modules import tracing
from ..modules.fingerprint import Fingerprint
from ..ops.gradients import has_memory
from ..reference import State
from ..weights import LstmWeights
from . import steps
from .first_use import verified

# Held outside the modules, so that no state_dict, pickle or copy can include them.
_packed: "weakref.WeakKeyDictionary[LSTM, tuple[Fingerprint, list[steps.PackedLayer]]]"
_packed = weakref.WeakKeyDictionary()


class _Call(NamedTuple):
    x: Tensor  # (tokens, inputs), in step order
    sizes: np.ndarray
    state: State  # a copy, with the longest row first


def check_precision(precision: str) -> str:
    if precision not in cpu.PRECISIONS:
        raise ValueError(
            f"precision must be one of {', '.join(cpu.PRECISIONS)}, not {precision!r}."
        )
    return precision


class LSTM(torch.nn.LSTM):
    """A `torch.nn.LSTM` that runs on flash-elmo's kernels when it is in float32 on a CPU.

    `precision` is "fp32", "bf16" or "int8", and applies to calls that record no gradient.
    """

    precision = "fp32"

    def __init__(self, *args: Any, precision: str = "fp32", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.precision = check_precision(precision)

    def refresh(self) -> None:
        """Drop the packed weights, after an edit to a few values of `.data`."""
        _packed.pop(self, None)

    def extra_repr(self) -> str:
        own = "" if self.precision == "fp32" else f", precision={self.precision!r}"
        return super().extra_repr() + own

    def __prepare_scriptable__(self) -> torch.nn.LSTM:
        plain = torch.nn.LSTM.__new__(torch.nn.LSTM)
        vars(plain).update(vars(self))
        return plain

    def forward(self, input: Any, hx: Any = None) -> Any:
        if isinstance(input, torch.fx.Proxy):  # stay one node, as torch's own does
            path = input.tracer.path_of_module(self)  # type: ignore[attr-defined]
            return input.tracer.create_proxy("call_module", path, (input, hx), {})
        if tracing.is_exporting():
            return super().forward(input, hx)
        # Importing the compiler takes seconds, and until then nothing can be compiling.
        if "torch._dynamo" in sys.modules:
            return _uncompiled()(self, input, hx)
        return self._forward(input, hx)

    def _forward(self, input: Any, hx: Any) -> Any:
        self._update_flat_weights()
        is_packed = isinstance(input, PackedSequence)
        given = input.data if is_packed else input
        tensors = [given, *(hx if isinstance(hx, tuple | list) else ()), *self._weights()]
        call = _suit_the_kernels(tensors) and self._call(input, hx)
        if not call:  # torch also has the say on what is an error
            return super().forward(input, hx)
        needs_grad = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
        out, (h, c) = self._learn(call) if needs_grad else self._infer(call)
        if not is_packed and given.dim() == 2:
            h, c = h[:, 0], c[:, 0]
        elif not is_packed:
            out = out.view(len(call.sizes), -1, out.shape[1])
            out = out.transpose(0, 1) if self.batch_first else out
        if type(given) not in (Tensor, torch.nn.Parameter):  # as torch's operations do
            out, h, c = (x.as_subclass(type(given)) for x in (out, h, c))
        if is_packed:
            return PackedSequence(out, *input[1:]), self.permute_hidden((h, c), input[3])
        return out, (h, c)

    def _call(self, input: Any, hx: Any) -> _Call | None:
        """None for arguments that are wrong or empty."""
        order, is_packed = None, isinstance(input, PackedSequence)
        x = input.data if is_packed else input
        if not (x.dim() in (2, 3 - is_packed) and x.shape[-1] == self.input_size and x.numel()):
            return None
        is_batched = is_packed or x.dim() == 3
        x = x if type(x) is Tensor else x.as_subclass(Tensor)
        if is_packed:
            sizes, order = input.batch_sizes.numpy().astype(np.int64), input.sorted_indices
            if sizes.sum() != len(x) or (np.diff(sizes, append=1) > 0).any():
                return None
        else:
            x = x.transpose(0, 1) if self.batch_first and is_batched else x
            sizes = np.full(x.shape[0], x.shape[1] if is_batched else 1, np.int64)
        depth, rows = self.num_layers * (2 if self.bidirectional else 1), int(sizes[0])
        shapes = [(depth, rows, n) for n in (self.proj_size or self.hidden_size, self.hidden_size)]
        if hx is None:
            state = [x.new_zeros(shape) for shape in shapes]
        elif isinstance(hx, tuple | list) and [part.shape for part in hx] == [
            shape if is_batched else shape[::2] for shape in shapes
        ]:
            state = [_copy(part, order).view(s) for part, s in zip(hx, shapes, strict=True)]
        else:
            return None
        return _Call(x.reshape(-1, self.input_size), sizes, (state[0], state[1]))

    def _infer(self, call: _Call) -> tuple[Tensor, State]:
        x, sizes, (h, c) = call
        n = 2 if self.bidirectional else 1
        for i, layer in enumerate(self._packed_layers()):
            x = dropout(x, self.dropout) if i and self.training else x
            x = layer(x, sizes, h[i * n : i * n + n], c[i * n : i * n + n])
        return x, (h, c)

    def _learn(self, call: _Call) -> tuple[Tensor, State]:
        if self.precision != "fp32":
            warnings.warn(
                f"This call records gradients, so the LSTM runs in fp32 and not {self.precision}. "
                "Use torch.no_grad() to make predictions.",
                stacklevel=1,
            )
        if any(weight.requires_grad for weight in self._weights()):
            self.refresh()  # some optimisers step through `.data`
        x, sizes, state = call
        backend, finals = verified("fp32", needs_grad=True), []
        starts = zip(*(part.chunk(self.num_layers) for part in state), strict=True)
        for i, (layer, (h, c)) in enumerate(zip(self._layers(), starts, strict=True)):
            x = dropout(x, self.dropout) if i and self.training else x
            x, final = steps.with_gradients(backend, layer, x, sizes, (h, c))
            finals.append(final)
        h, c = map(torch.cat, zip(*finals, strict=True))
        return x, (h, c)

    def _packed_layers(self) -> list[steps.PackedLayer]:
        """A weight that is no parameter may be made anew for each call, as fastai's are."""
        weights, backend = self._weights(), verified(check_precision(self.precision))
        stored: list[Tensor] = [x for x in weights if isinstance(x, torch.nn.Parameter)]
        computed = [x for x in weights if not isinstance(x, torch.nn.Parameter)]
        if (known := _packed.get(self)) and known[0].matches(stored, computed, backend.name):
            return known[1]
        del known
        self.refresh()
        with torch.inference_mode(False), torch.no_grad():
            layers = [steps.PackedLayer(backend, layer) for layer in self._layers()]
            _packed[self] = Fingerprint(stored, computed, backend.name), layers
        return layers

    def _weights(self) -> list[Any]:
        return self._flat_weights

    def _layers(self) -> list[steps.Layer]:
        rest = iter(self._weights())

        def cell() -> LstmWeights:
            inputs, recurrent = next(rest).T, next(rest).T
            bias = next(rest) + next(rest) if self.bias else inputs.new_zeros(inputs.shape[1])
            projection = next(rest).T if self.proj_size else inputs.new_zeros(self.hidden_size, 0)
            return LstmWeights(inputs, recurrent, bias, projection, math.inf, math.inf)

        directions = range(2 if self.bidirectional else 1)
        return [tuple(cell() for _ in directions) for _ in range(self.num_layers)]


@functools.cache
def _uncompiled() -> Any:
    return torch.compiler.disable(LSTM._forward)  # noqa: SLF001


def _copy(part: Tensor, order: Tensor | None) -> Tensor:
    part = part if type(part) is Tensor else part.as_subclass(Tensor)
    part = part if order is None else part.index_select(1, order)
    return part.clone(memory_format=torch.contiguous_format)


def _suit_the_kernels(tensors: list[Any]) -> bool:
    """Where torch's own LSTM must run instead, this warns unless that is plain to the user."""
    if not all(isinstance(x, Tensor) and x.is_cpu and x.dtype is torch.float32 for x in tensors):
        return False
    if torch.jit.is_tracing() or tracing.is_recording():
        return False
    if torch.is_autocast_enabled("cpu") or in_forward_mode() or not all(map(has_memory, tensors)):
        warnings.warn(
            "flash-elmo's LSTM has no kernels for autocast, forward-mode derivatives, torch.func's "
            "transforms or special tensors, so torch's own runs.",
            stacklevel=1,
        )
        return False
    return True
