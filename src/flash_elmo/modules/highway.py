"""AllenNLP's `Highway`, on the highway kernel."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from ..backends import gradients
from ..settings import Settings
from ..tensors import tensor
from ..weights import HighwayWeights
from . import edits
from .fused_layer import FusedLayer, kernels_of
from .kernel_module import InnerLayer, linear
from .tracing import untraced


class Highway(FusedLayer):
    """Layers of `carry * x + (1 - carry) * activation(transform)`, on (..., input_dim).

    The positional arguments and the `state_dict` are AllenNLP's, and the keywords are `Elmo`'s.
    Each inner layer's outputs are the transform, and then the carry gate before its sigmoid.
    """

    _title = "The Highway"
    __jit_unused_properties__: ClassVar[list[str]] = ["precision"]

    def __init__(
        self,
        input_dim: int,
        num_layers: int = 1,
        activation: Callable[[Tensor], Tensor] = nn.functional.relu,
        *,
        precision: str = "fp32",
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self._settings = Settings(precision, backend)
        layers = [nn.Linear(input_dim, 2 * input_dim) for _ in range(num_layers)]
        for layer in layers:  # A new layer mostly carries its input through.
            nn.init.ones_(layer.bias[input_dim:])
        self._input_dim, self._layers = input_dim, nn.ModuleList(layers)
        self._activation = activation

    def forward(self, inputs: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102  TorchScript skips only a whole `if`.
            if self._settings.backend != "reference":
                return self._run_kernels(inputs)
        return self._call_layers(inputs)

    def _call_layers(self, inputs: Tensor) -> Tensor:
        for layer in self._layers:
            transform, carry = layer(inputs).chunk(2, dim=-1)
            inputs = carry.sigmoid() * inputs + (1 - carry.sigmoid()) * self._activation(transform)
        return inputs

    @partial(untraced, instead=_call_layers)
    def _run_kernels(self, inputs: Tensor) -> Tensor:
        plan = self._plan_for(inputs) if self._layers and inputs.is_floating_point() else None
        if plan is None:
            return self._call_layers(inputs)
        if inputs.shape[-1:] != (self._input_dim,):
            raise ValueError(f"inputs must be (..., {self._input_dim}), not {tuple(inputs.shape)}.")
        kernels, x = kernels_of(plan), inputs.reshape(-1, self._input_dim).float().contiguous()
        if plan.needs_grad:
            for weights in self._live_weights(plan, self._weights):
                x = gradients.highway(kernels, x, weights)
        else:
            for layer in self._packed(plan, self._weights, lambda w: [*map(kernels.highway, w)]):
                x = layer(x)
        # Autograd has saved `x`, so the caller gets a copy, which it may change in place.
        return tensor(x).view(inputs.shape).to(inputs.dtype, copy=plan.needs_grad)

    def _add_layers(self, layers: Sequence[HighwayWeights], requires_grad: bool) -> None:
        for layer in layers:
            weight = torch.cat([layer.transform, layer.carry], dim=1)
            bias = torch.cat([layer.transform_bias, layer.carry_bias])
            self._layers.append(linear(weight, bias, requires_grad))

    def _weights(self) -> tuple[HighwayWeights, ...]:
        weights = []
        for layer in cast(Sequence[nn.Linear], self._layers):
            transform, carry = layer.weight.T.chunk(2, dim=1)
            transform_bias, carry_bias = layer.bias.chunk(2)
            weights.append(HighwayWeights(transform, transform_bias, carry, carry_bias))
        return tuple(weights)

    def _inner_layers(self) -> Iterator[InnerLayer]:
        return (InnerLayer(layer, nn.Linear, has_bias=True) for layer in self._layers)

    def _obstacle(self) -> str | None:
        if isinstance(self._activation, nn.Module):
            is_relu = not edits.obstacle(self._activation, nn.ReLU)
        else:
            is_relu = self._activation in (nn.functional.relu, torch.relu)
        return super()._obstacle() if is_relu else "_activation is another activation than ReLU"

    def __prepare_scriptable__(self) -> "Highway":  # type: ignore[override]
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Older pickles lack two attributes."""
        super().__setstate__(state)
        if not hasattr(self, "_activation"):
            self._activation = nn.functional.relu
        if not hasattr(self, "_input_dim"):
            self._input_dim = cast(nn.Linear, self._layers[0]).in_features if self._layers else 0
