"""A torch module whose parameters also exist packed for the kernels."""

import warnings
import weakref
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TypeVar

import torch
from torch import Tensor, nn

from ..arrays import Array
from ..backends import TOO_LARGE_FOR_FP16, Settings
from ..backends.base import Backend
from ..checks.self_check import checked_backend
from ..tensors import need_derivatives, parameter
from ..weights import map_tensors, tensors_of
from . import edits, weight_cache
from .tracing import refuse_export

T = TypeVar("T")
W = TypeVar("W")
Layers = Iterator[tuple[nn.Module, type, bool | None]]  # the arguments of `edits.obstacle`

_warned: "weakref.WeakSet[nn.Module]" = weakref.WeakSet()


class KernelModule(nn.Module):
    """Subclasses keep AllenNLP's attribute names, and class defaults for those that they add."""

    _settings = Settings()
    __prepare_scriptable__ = refuse_export

    def refresh(self) -> None:
        """Drop the packed weights and the cached words. The next call makes them again."""
        for module in self.modules():
            weight_cache.forget(module)

    def _part(
        self,
        make: Callable[[Backend], Callable[[W, float, bool], T]],
        weights: Callable[[], W],
        context: object = None,
        input_needs_grad: bool = False,
    ) -> T:
        """`make`'s result, made again only if the weights, the backend or `context` change."""
        stored, computed = edits.stored_tensors(self), edits.computed_weights(self)
        device, dtype = stored[0].device, stored[0].dtype
        if dtype != torch.float64 and torch.is_autocast_enabled("cuda"):
            dtype = torch.get_autocast_dtype("cuda")
        needs_grad = input_needs_grad or need_derivatives(stored + computed)
        backend = checked_backend(self._settings, device, dtype, needs_grad)
        if backend.kind == "reference" or needs_grad:
            weight_cache.forget(self)  # Training would soon outdate the packed copy.
            edits.run_weight_hooks(self)
            given = weights()
            if backend.kind != "reference":
                _require_usable(tensors_of(given), backend)
            return make(backend)(map_tensors(_widened, given), 0, needs_grad)

        def pack() -> T:
            edits.run_weight_hooks(self)
            stored[:] = edits.stored_tensors(self)  # The hooks have replaced some of them.
            given = map_tensors(Tensor.detach, weights())
            _require_usable(tensors_of(given), backend)
            return make(backend)(given, self._settings.cache_mb, False)

        options = backend.name, self._settings, context
        return weight_cache.packed(self, weight_cache.Sources(stored, computed, options), pack)

    def _inner_layers(self) -> Layers:
        """The layers that the kernels stand in for."""
        return iter(())

    def _obstacle(self) -> str | None:
        """Why the kernels cannot stand in for them."""
        for layer, kind, has_bias in self._inner_layers():
            if reason := edits.obstacle(layer, kind, has_bias):
                return f"{next(n for n, x in self.named_modules() if x is layer)} {reason}"
        return None

    @property
    def _dtype(self) -> torch.dtype:
        """A quantised layer holds no such tensor, and gives float32."""
        found = (x.dtype for module in self.modules() for x in edits.own_tensors(module))
        return next(found, torch.float32)


def must_call_layers(*modules: KernelModule) -> bool:
    """Whether any of these has an obstacle. If so, they warn once between them."""
    reason = next(filter(None, (module._obstacle() for module in modules)), None)
    if reason and modules[0]._settings.backend != "reference" and not _warned.issuperset(modules):
        _warned.update(modules)
        warnings.warn(
            f"The biLM's {reason}, which flash-elmo's kernels cannot follow. So its layers are "
            'called in plain torch, which is slower. Pass backend="reference" to run without this '
            "warning.",
            stacklevel=2,
        )
    return reason is not None


def _require_usable(weights: list[Tensor], backend: Backend) -> None:
    """A maximum or a rounding inside a kernel could hide a NaN. This waits for a GPU only once."""
    given = [x.detach() for x in weights]
    rounded = (x.half() for x in given if backend.precision == "fp16" and x.dim() > 1)
    sums = [x.sum(dtype=torch.float32) for x in chain(given, rounded)]
    finite = torch.stack(sums).isfinite().tolist()
    if not all(finite[: len(given)]):
        raise ValueError("The biLM's parameters hold NaN or infinity.")
    if not all(finite):
        raise ValueError(TOO_LARGE_FOR_FP16)


def _widened(tensor: Tensor) -> Tensor:
    """A cell state of 16 bits would drift, so the arithmetic is in float32 at least."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def linear(weight: Array, bias: Array | None, requires_grad: bool) -> nn.Linear:
    """The layer that computes `x @ weight + bias`."""
    layer = nn.Linear(weight.shape[0], weight.shape[1], bias is not None, device="meta")
    layer.weight = parameter(weight.T, requires_grad)
    if bias is not None:
        layer.bias = parameter(bias, requires_grad)
    return layer
