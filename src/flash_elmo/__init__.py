"""ELMo on fused kernels. The names below are the public interface."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .missing_torch import explain_if_missing as _explain_if_missing

if TYPE_CHECKING:
    from . import nn as nn
    from .characters import batch_to_ids
    from .elmo import Elmo
    from .embedder import ElmoEmbedder
    from .model import load
    from .nn.switching import accelerate, restore
    from .scalar_mix import ScalarMix
    from .text import tokenize

__all__ = [
    "Elmo",
    "ElmoEmbedder",
    "ScalarMix",
    "accelerate",
    "batch_to_ids",
    "load",
    "restore",
    "tokenize",
]
_HOMES = {
    "Elmo": "elmo",
    "ElmoEmbedder": "embedder",
    "ScalarMix": "scalar_mix",
    "accelerate": "nn.switching",
    "restore": "nn.switching",
    "batch_to_ids": "characters",
    "load": "model",
    "tokenize": "text",
}

_explain_if_missing()


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, and the command must be able to catch Ctrl-C before that."""
    if name == "nn" or name in _HOMES.values():
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# Stored pickles name these classes, in three files that are now in `modules`.
_MOVED = {
    "bilm": {"_ElmoBiLm": "_ElmoBiLm"},
    "character_encoder": {"_ElmoCharacterEncoder": "_ElmoCharacterEncoder", "_Highway": "Highway"},
    "elmo_lstm": {"_ElmoLstm": "ElmoLstm", "_LstmCell": "LstmCell"},
}


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        file = self.__name__.rpartition(".")[2]
        if name not in _MOVED[file]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".modules.{file}", __name__), _MOVED[file][name])


for _file in _MOVED:
    globals()[_file] = sys.modules[f"{__name__}.{_file}"] = _Alias(f"{__name__}.{_file}")
