"""`accelerate` and `restore`: change the class of a model's LSTMs, and nothing else."""

import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, cast

import torch

from ..modules import weight_cache
from .lstm import LSTM, check_precision

_SETTINGS = {"precision", "_may_train_on_torch"}  # the attributes that our class adds
# The search for layers passes through at most this many objects that are not torch modules.
_MAX_DEPTH = 8
_MAX_ITEMS = 1000  # A longer list or dict holds data, not models.
_RECURRENT = torch.nn.RNNBase, torch.nn.RNNCellBase


@dataclass
class Report:
    """The names of the layers that were switched, and the reason for each that was left."""

    switched: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"Switched {name}." for name in self.switched]
        lines += [f"Left {name}, because {reason}." for name, reason in self.left.items()]
        return "\n".join(lines) or "Found no LSTM to switch."


def accelerate(model: object, precision: str = "fp32") -> Report:
    """Switch the LSTMs in a torch module, or in an object that holds some, to our kernels.

    The model is changed in place, and keeps its parameters. Print the result to see what was done.
    """
    report = _switch(_recurrent_layers(model), precision)
    if not report.switched:
        warnings.warn(f"accelerate changed nothing. {report}", stacklevel=2)
    return report


def restore(model: object) -> Report:
    """Make each of our LSTMs in the model a plain `torch.nn.LSTM` again."""
    report = Report()
    for name, layer in _recurrent_layers(model).items():
        if type(layer) is LSTM:
            _change_class(layer, torch.nn.LSTM, {})
            report.switched.append(name)
        elif isinstance(layer, LSTM):
            report.left[name] = f"it is of the subclass {type(layer).__name__}"
    return report


@contextmanager
def temporarily_switched(model: object, precision: str) -> Iterator[list[LSTM]]:
    """Yield the layers that `accelerate` switches, and then put them back as they were."""
    layers = _recurrent_layers(model)
    before = {
        name: (type(layer), {key: vars(layer)[key] for key in _SETTINGS & vars(layer).keys()})
        for name, layer in layers.items()
    }
    report = _switch(layers, precision)
    if not report.switched:
        raise ValueError(f"There is nothing to compare, since no layer was switched. {report}")
    try:
        yield [cast(LSTM, layers[name]) for name in report.switched]
    finally:
        for name in report.switched:
            _change_class(layers[name], *before[name])


def _switch(layers: dict[str, torch.nn.Module], precision: str) -> Report:
    check_precision(precision)
    report = Report()
    for name, layer in layers.items():
        if reason := _obstacle(layer):
            report.left[name] = reason
        else:
            _change_class(layer, LSTM, {"precision": precision, "_may_train_on_torch": True})
            report.switched.append(name)
    return report


def _change_class(layer: torch.nn.Module, kind: type, settings: dict[str, object]) -> None:
    weight_cache.forget(layer)
    layer.__class__ = kind
    for key in _SETTINGS:
        vars(layer).pop(key, None)
    vars(layer).update(settings)


def _obstacle(layer: torch.nn.Module) -> str | None:
    if not isinstance(layer, torch.nn.LSTM):
        return f"there are no kernels for {type(layer).__name__}"
    if type(layer) not in (torch.nn.LSTM, LSTM):
        return f"it is of the subclass {type(layer).__name__}"
    if "forward" in vars(layer):
        return "its forward method has been replaced"
    if (weight := layer.weight_ih_l0).dtype != torch.float32:
        return f"it is in {weight.dtype}"
    if not weight.is_cpu:
        return f"it is on {weight.device}"
    return None


def _recurrent_layers(model: object) -> dict[str, torch.nn.Module]:
    """Each recurrent layer in the model, once, under its shortest name.

    The search reads stored attributes, and runs no property. It uses `type`, because a proxy object
    gives `isinstance` its target's class, or raises.
    """
    found, seen, waiting = {}, {id(model): model}, deque([("", model, 0)])
    while waiting:
        name, holder, depth = waiting.popleft()
        if issubclass(type(holder), _RECURRENT):
            found[name.lstrip(".") or "the model"] = cast(torch.nn.Module, holder)
            continue
        depth += not issubclass(type(holder), torch.nn.Module)
        for step, item in _contents(holder) if depth <= _MAX_DEPTH else ():
            if id(item) not in seen:
                seen[id(item)] = item
                waiting.append((name + step, item, depth))
    return found


def _contents(holder: Any) -> Iterable[tuple[str, object]]:
    """The objects that this one holds, each with the text that adds it to a name."""
    kind = type(holder)
    if issubclass(kind, type | ModuleType | torch.Tensor):
        return ()
    if issubclass(kind, dict | list | tuple):
        items = holder.items() if issubclass(kind, dict) else enumerate(holder)
        return [(f"[{key!r}]", x) for key, x in items] if len(holder) <= _MAX_ITEMS else ()
    held = dict(vars(holder)) if kind.__dictoffset__ else {}
    if issubclass(kind, torch.nn.Module):
        held = {**held.pop("_modules", {}), **held}
    return [(f".{name}", x) for name, x in held.items()]
