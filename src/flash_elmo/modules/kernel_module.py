"""A torch module whose parameters also exist packed for the kernels."""

import warnings
import weakref
from collections.abc import Callable, Iterator
from itertools import chain
from typing import ClassVar, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ..arrays import Array
from ..backends import TOO_LARGE_FOR_FP16
from ..backends.base import Backend
from ..checks.self_check import checked_backend
from ..settings import Settings
from ..tensors import need_derivatives, parameter
from ..weights import map_tensors, tensors_of
from . import edits, weight_cache
from .tracing import refuse_export

T = TypeVar("T")
W = TypeVar("W")

_warned: "weakref.WeakSet[nn.Module]" = weakref.WeakSet()


class InnerLayer(NamedTuple):
    """A layer that the kernels stand in for, and what they take it to be."""

    module: nn.Module
    kind: type
    has_bias: bool | None = None  # None for a kind of layer that has no bias of its own


class Plan(NamedTuple):
    """How one call will run."""

    backend: Backend
    needs_grad: bool
    stored: list[Tensor]  # the module's parameters and buffers
    computed: list[Tensor]  # its parametrized weights

    @property
    def reuses_packing(self) -> bool:
        """Whether the weights can stay packed from call to call."""
        return self.backend.kind != "reference" and not self.needs_grad


class KernelModule(nn.Module):
    """Subclasses keep AllenNLP's attribute names.

    An attribute that they add needs a default on the class, since older pickles lack it.
    """

    _settings = Settings()
    _title: ClassVar[str] = "The biLM"  # what messages call the module
    __prepare_scriptable__ = refuse_export

    def refresh(self) -> None:
        """Drop the packed weights and the cached words. The next call makes them again."""
        for module in self.modules():
            weight_cache.forget(module)

    def _plan(self, input_needs_grad: bool = False) -> Plan:
        """Choose the backend by the weights' device and dtype, and by the need for gradients."""
        stored, computed = edits.stored_tensors(self), edits.computed_weights(self)
        device, dtype = stored[0].device, stored[0].dtype
        if dtype != torch.float64 and torch.is_autocast_enabled("cuda"):
            dtype = torch.get_autocast_dtype("cuda")
        needs_grad = input_needs_grad or need_derivatives(stored + computed)
        settings = self._training_settings(device) if needs_grad else self._settings
        backend = checked_backend(settings, device, dtype, needs_grad)
        return Plan(backend, needs_grad, stored, computed)

    def _training_settings(self, device: torch.device) -> Settings:
        """The settings for a call that records gradients."""
        return self._settings

    def _packed(
        self, plan: Plan, weights: Callable[[], W], pack: Callable[[W], T], options: object = None
    ) -> T:
        """`pack(weights())`, which is reused until the weights, the backend or `options` change."""

        def pack_again() -> T:
            current = map_tensors(Tensor.detach, self._checked_weights(plan, weights))
            plan.stored[:] = edits.stored_tensors(self)  # Pruning's hooks have replaced some.
            return pack(current)

        options = plan.backend.name, self._settings, options
        sources = weight_cache.Sources(plan.stored, plan.computed, options)
        return weight_cache.packed(self, sources, pack_again)

    def _live_weights(self, plan: Plan, weights: Callable[[], W]) -> W:
        """The weights for a call that does not reuse a packed copy. Gradients flow through them."""
        weight_cache.forget(self)  # Training would soon make that copy out of date.
        return map_tensors(widened, self._checked_weights(plan, weights))

    def _checked_weights(self, plan: Plan, weights: Callable[[], W]) -> W:
        """Refuse NaN, which a maximum or a rounding inside a kernel could hide."""
        edits.run_weight_hooks(self)
        current = weights()
        if plan.backend.kind == "reference":
            return current
        tensors = [x.detach() for x in tensors_of(current)]
        halves = (x.half() for x in tensors if plan.backend.precision == "fp16" and x.dim() > 1)
        sums = [x.sum(dtype=torch.float32) for x in chain(tensors, halves)]
        finite = torch.stack(sums).isfinite().tolist()  # This waits for a GPU only once.
        if not all(finite[: len(tensors)]):
            raise ValueError(f"{self._title}'s parameters hold NaN or infinity.")
        if not all(finite):
            raise ValueError(TOO_LARGE_FOR_FP16)
        return current

    def _inner_layers(self) -> Iterator[InnerLayer]:
        return iter(())

    def _obstacle(self) -> str | None:
        """Why the kernels cannot stand in for the inner layers. It starts with a layer's name."""
        for layer, kind, has_bias in self._inner_layers():
            if reason := edits.obstacle(layer, kind, has_bias):
                return f"{self._name_of(layer)} {reason}"
            if isinstance(layer, KernelModule) and (reason := layer._obstacle()):
                return f"{self._name_of(layer)}.{reason}"
        return None

    def _name_of(self, layer: nn.Module) -> str:
        return next(name for name, module in self.named_modules() if module is layer)

    def _output_dtype(self) -> torch.dtype:
        """That of the weights. A quantised layer holds no float tensor, and gives float32."""
        dtypes = (x.dtype for module in self.modules() for x in edits.own_tensors(module))
        return next(dtypes, torch.float32)


def must_call_layers(*modules: KernelModule) -> bool:
    """Whether the kernels cannot stand in for one of these. If so, warn once for all of them."""
    reason = next(filter(None, (module._obstacle() for module in modules)), None)
    if reason and modules[0]._settings.backend != "reference" and not _warned.issuperset(modules):
        _warned.update(modules)
        warnings.warn(
            f"{modules[0]._title}'s {reason}, which flash-elmo's kernels cannot follow. So its "
            'layers are called in plain torch, which is slower. Pass backend="reference" to run '
            "without this warning.",
            stacklevel=2,
        )
    return reason is not None


def widened(tensor: Tensor) -> Tensor:
    """In float32 at least, because a cell state of 16 bits would drift."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def linear(weight: Array, bias: Array | None, requires_grad: bool) -> nn.Linear:
    """The layer that computes `x @ weight + bias`."""
    layer = nn.Linear(weight.shape[0], weight.shape[1], bias is not None, device="meta")
    layer.weight = parameter(weight.T, requires_grad)
    if bias is not None:
        layer.bias = parameter(bias, requires_grad)
    return layer
