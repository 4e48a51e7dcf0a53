"""What a user may have done to a layer, and whether the kernels can follow it.

The kernels read a layer's weights and never call it. So they follow whatever only changes the
weights, such as pruning. Anything else needs the layer to be called, as AllenNLP calls it.
"""

import copy
from operator import attrgetter

import torch
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

# Each of these hooks sets a weight from its layer's other tensors, just before the layer runs.
_WEIGHT_HOOKS = BasePruningMethod, SpectralNorm, WeightNorm
_HOOKS = "forward_pre_hooks", "forward_hooks", "backward_pre_hooks", "backward_hooks"
_OWN_HOOKS, _GLOBAL_HOOKS = (attrgetter(*(x + name for name in _HOOKS)) for x in ("_", "_global_"))


def obstacle(module: nn.Module, kind: type, has_bias: bool | None = None) -> str | None:
    """Why calling this module may do more than a plain `kind` does, or None if it cannot."""
    parametrized = _parametrizations(module)
    # Torch gives a parametrized module a new subclass of its class.
    original_class = type(module).__base__ if parametrized else type(module)
    if original_class is not kind or "forward" in vars(module):
        return "has been replaced"
    if (hooks := _hooks(module)) and not all(_only_sets_a_weight(x, module) for x in hooks):
        return "has a hook"
    if parametrized and any(map(_changes_when_read, parametrized.values())):
        return "has a weight that changes each time it is read"
    if has_bias is not None and has_bias != (module.bias is not None):
        return "has no bias" if has_bias else "has a bias"
    if isinstance(module, nn.Conv1d) and not _is_plain_convolution(module):
        return "has a stride, padding, dilation or groups"
    if any(
        type(x) not in (Tensor, nn.Parameter) or x.layout != torch.strided
        for x in own_tensors(module)
    ):
        return "has a sparse or special tensor"
    return None


def stored_tensors(owner: nn.Module) -> list[Tensor]:
    """The parameters and buffers that the weights of all these layers are made from."""
    return [tensor for module in owner.modules() for tensor in own_tensors(module)]


def computed_weights(owner: nn.Module) -> list[Tensor]:
    """The parametrized weights. Any code may compute them, so only their values show a change."""
    return [getattr(x, name) for x in owner.modules() for name in _parametrizations(x) or ()]


def run_weight_hooks(owner: nn.Module) -> None:
    """Bring pruned and normalised weights up to date, as calling their layers would."""
    for module in owner.modules():
        for hook in module._forward_pre_hooks.values():
            if isinstance(hook, _WEIGHT_HOOKS):
                hook(module, ())


def own_tensors(module: nn.Module) -> list[Tensor]:
    """The module's float tensors, without its children's.

    Pruning and DataParallel's replicas hold weights as plain attributes, so those count too.
    """
    held = [*module._parameters.values(), *module._buffers.values()]
    if Tensor in map(type, vars(module).values()):
        held += [x for x in vars(module).values() if type(x) is Tensor]
    return [x for x in held if x is not None and x.is_floating_point()]


def _parametrizations(module: nn.Module) -> nn.ModuleDict | None:
    return module._modules.get("parametrizations")  # type: ignore[return-value]


def _hooks(module: nn.Module) -> list[object]:
    """The module's own hooks, and those that are registered for every module."""
    return [
        hook
        for table in _OWN_HOOKS(module) + _GLOBAL_HOOKS(nn.modules.module)
        for hook in table.values()
    ]


def _only_sets_a_weight(hook: object, module: nn.Module) -> bool:
    """A spectral norm in training mode does more: it refines its estimate at each LSTM step."""
    return isinstance(hook, _WEIGHT_HOOKS) and not (
        isinstance(hook, SpectralNorm) and module.training
    )


def _changes_when_read(parametrization: nn.Module) -> bool:
    """Whether a parametrization draws random numbers or moves its own tensors as it trains."""
    if not any(step.training for step in parametrization.modules()):
        return False
    gpus = {x.device for x in stored_tensors(parametrization) if x.is_cuda}
    with torch.no_grad(), torch.random.fork_rng(list(gpus)):
        trial = copy.deepcopy(parametrization, {id(x): x for x in parametrization.parameters()})
        return not torch.allclose(trial(), trial(), 0, 0, equal_nan=True)


def _is_plain_convolution(conv: nn.Conv1d) -> bool:
    return (conv.stride, conv.padding, conv.dilation, conv.groups) == ((1,), (0,), (1,), 1)
