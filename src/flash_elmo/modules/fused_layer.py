"""What `CharConv`, `Highway` and `LstmCellWithProjection` have in common.

Each has two ways to compute its result. `_run_kernels` is the usual one. `_call_layers` calls the
inner torch layers as AllenNLP does, for the reference and for whatever the kernels cannot follow.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from ..backends.backward import TrainingBackend
from ..settings import CPU_PRECISIONS, Settings
from ..tensors import need_derivatives
from .kernel_module import KernelModule, Plan, must_call_layers

_in_plain_torch = ContextVar("in_plain_torch", default=False)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Keep these layers off the kernels, inside a module that has already warned of that."""
    token = _in_plain_torch.set(True)
    try:
        yield
    finally:
        _in_plain_torch.reset(token)


class FusedLayer(KernelModule):
    @property
    def precision(self) -> str:
        return self._settings.precision

    @precision.setter
    def precision(self, precision: str) -> None:
        self._settings = replace(self._settings, precision=precision)

    def extra_repr(self) -> str:
        defaults = {"precision": "fp32", "backend": "auto"}
        chosen = {name: getattr(self._settings, name) for name in defaults}
        return ", ".join(f"{name}={x!r}" for name, x in chosen.items() if x != defaults[name])

    def _plan_for(self, *inputs: Tensor) -> Plan | None:
        """How the kernels will run on these inputs, or None if the layers must be called."""
        if _in_plain_torch.get() or not inputs[0].numel() or must_call_layers(self):
            return None
        if torch._C._are_functorch_transforms_active() or not all(map(_is_ordinary, inputs)):
            warnings.warn(
                "flash-elmo has no kernels for torch.func's transforms or special tensors, so "
                f"{type(self).__name__} runs in plain torch.",
                stacklevel=1,
            )
            return None
        plan = self._plan(need_derivatives(inputs))
        # If an input does not suit the weights, torch's own layers raise the usual error.
        inputs_suit = all(_suits(x, plan.stored[0]) for x in inputs)
        return plan if plan.backend.kind != "reference" and inputs_suit else None

    def _training_settings(self, device: torch.device) -> Settings:
        if device.type != "cpu" or self.precision == "fp32" or self.precision not in CPU_PRECISIONS:
            return self._settings
        warnings.warn(
            f"This call records gradients, so {type(self).__name__} runs in fp32 and not "
            f"{self.precision}. Use torch.no_grad() to make predictions.",
            stacklevel=1,
        )
        return replace(self._settings, precision="fp32")


def kernels_of(plan: Plan) -> TrainingBackend:
    """The backend of a plan from `_plan_for`, which is never the reference."""
    return cast(TrainingBackend, plan.backend)


def _is_ordinary(x: Tensor) -> bool:
    return type(x) in (Tensor, nn.Parameter) and x.layout == torch.strided and not x.is_nested


def _suits(x: Tensor, weight: Tensor) -> bool:
    """Ids may be on any device, since they are checked on the host."""
    if not x.is_floating_point():
        return True
    autocasts = x.dtype != torch.float64 and torch.is_autocast_enabled(x.device.type)
    return x.device == weight.device and (x.dtype == weight.dtype or autocasts)
