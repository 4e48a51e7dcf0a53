"""A torch module whose parameters also exist packed for the kernels."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..backends import Settings, choose
from ..backends.base import Backend
from ..engine import self_check
from ..weights import map_tensors, parameter
from .tracing import refuse_export

T = TypeVar("T")
W = TypeVar("W")
_SAMPLES = 32


class _Fingerprint:
    """Notices changed parameters without reading them whole.

    Edits through `.data` do not advance a tensor's version, so a few values are compared too.
    """

    def __init__(self, parameters: list[Tensor], context: object) -> None:
        self._identity = _identity(parameters, context)
        # These views also keep the memory alive, so that its address cannot be reused.
        self._samples = [_sample(parameter.detach()) for parameter in parameters]
        self._values = torch.cat(self._samples)

    def matches(self, parameters: list[Tensor], context: object) -> bool:
        same_tensors = self._identity == _identity(parameters, context)
        return same_tensors and torch.equal(torch.cat(self._samples), self._values)


def _identity(parameters: list[Tensor], context: object) -> object:
    return context, [(p.data_ptr(), p.stride(), p.is_inference() or p._version) for p in parameters]


def _sample(tensor: Tensor) -> Tensor:
    span = 1 + sum(
        (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    stride = span // _SAMPLES | 1  # odd, so that the samples do not all fall in one column
    return tensor.as_strided([-(-span // stride)], [stride])


# Held outside the modules, so that no state_dict, pickle or copy can include them.
_packed: "weakref.WeakKeyDictionary[nn.Module, tuple[_Fingerprint, Any]]"
_packed = weakref.WeakKeyDictionary()


class KernelModule(nn.Module):
    """Subclasses keep AllenNLP's attribute names, and class defaults for those that they add."""

    _settings = Settings()
    __prepare_scriptable__ = refuse_export

    def refresh(self) -> None:
        """Drop the packed weights and cached words, after an edit to a few values of `.data`."""
        for module in self.modules():
            _packed.pop(module, None)

    def _part(
        self,
        make: Callable[[Backend | None, W, float, bool], T],
        weights: Callable[[], W],
        context: object = None,
        input_needs_grad: bool = False,
    ) -> T:
        """`make`'s result, made again only if the parameters, the backend or `context` change."""
        # DataParallel's replicas hold their copies as plain attributes.
        parameters: list[Tensor] = [
            parameter
            for module in self.modules()
            for parameter in getattr(module, "_former_parameters", module._parameters).values()
            if parameter is not None
        ]
        trained = input_needs_grad or any(parameter.requires_grad for parameter in parameters)
        device, dtype = parameters[0].device, parameters[0].dtype
        if dtype != torch.float64 and torch.is_autocast_enabled("cuda"):
            dtype = torch.get_autocast_dtype("cuda")
        needs_grad = trained and torch.is_grad_enabled()
        backend = choose(self._settings, device, dtype, needs_grad)
        self_check.verify(backend, needs_grad)
        if backend is None or needs_grad:
            _packed.pop(self, None)  # some optimisers step through `.data`
            given = weights() if backend is None else map_tensors(_finite, weights())
            return make(backend, map_tensors(_widened, given), self._settings.cache_mb, needs_grad)
        context = backend.name, self._settings, context
        known = _packed.get(self)
        if known is None or not known[0].matches(parameters, context):
            del known
            _packed.pop(self, None)
            given = map_tensors(lambda tensor: _finite(tensor).detach(), weights())
            part = make(backend, given, self._settings.cache_mb, False)
            known = _packed[self] = _Fingerprint(parameters, context), part
        return known[1]


def _widened(tensor: Tensor) -> Tensor:
    """A cell state of 16 bits would drift, so the arithmetic is in float32 at least."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _finite(tensor: Tensor) -> Tensor:
    """A maximum or a rounding inside a kernel could hide a NaN."""
    if not tensor.detach().sum(dtype=torch.float32).isfinite():
        raise ValueError("The biLM's parameters hold NaN or infinity.")
    return tensor


def linear(weight: Tensor, bias: Tensor | None, requires_grad: bool) -> nn.Linear:
    """The layer that computes `x @ weight + bias`."""
    layer = nn.Linear(weight.shape[0], weight.shape[1], bias is not None, device="meta")
    layer.weight = parameter(weight.T, requires_grad)
    if bias is not None:
        layer.bias = parameter(bias, requires_grad)
    return layer
