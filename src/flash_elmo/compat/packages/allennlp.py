"""flash-elmo under AllenNLP's name. Only its ELMo is here."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

from flash_elmo.compat.allennlp_names import NAMES

__version__ = "0.9.0"
__path__: list[str] = []


def _module(name: str) -> ModuleType:
    if name not in sys.modules:
        parent, _, child = name.rpartition(".")
        sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        setattr(_module(parent), child, sys.modules[name])
    return sys.modules[name]


for _name, _contents in NAMES.items():
    vars(_module(f"{__name__}.{_name}")).update(_contents)
