"""flash-elmo under AllenNLP's name. Only its ELMo is here."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType

from flash_elmo.compat import _INSTALL_REAL
from flash_elmo.compat.allennlp_names import NAMES

__version__ = "0.9.0"
__path__: list[str] = []


class _Missing:
    """The last place where Python looks for a module, or for a name in `from ... import`."""

    @staticmethod
    def find_spec(name: str, *_: object, **__: object) -> None:
        # `importlib.util.find_spec` only asks, and must be told None.
        asks = sys._getframe(2).f_globals.get("__name__") == "importlib.util"  # noqa: SLF001
        if name.startswith(f"{__name__}.") and not asks:
            raise ModuleNotFoundError(
                f"flash-elmo has only AllenNLP's ELMo, and no {name}. {_INSTALL_REAL}",
                name=__name__,  # Python would put its own message in the place of one for `name`
            )


def _module(name: str) -> ModuleType:
    if name not in sys.modules:
        parent, _, child = name.rpartition(".")
        sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
        setattr(_module(parent), child, sys.modules[name])
    return sys.modules[name]


for _name, _contents in NAMES.items():
    vars(_module(f"{__name__}.{_name}")).update(_contents)
sys.meta_path.append(_Missing)
