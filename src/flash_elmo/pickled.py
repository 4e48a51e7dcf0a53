"""The names under which stored pickles know classes that have since moved.

A pickle names each class by its module. So a class that a released pickle holds needs a line here
when it is moved or renamed.
"""

import sys
from importlib import import_module
from types import ModuleType

_ENCODER, _CELL = "modules.character_encoder", "modules.lstm_cell:LstmCellWithProjection"

# For each module as a pickle names it, where each of its classes is now.
MOVED = {
    "backends": {"Settings": "settings:Settings"},
    "bilm": {"_ElmoBiLm": "modules.bilm:_ElmoBiLm"},
    "character_encoder": {
        "_ElmoCharacterEncoder": f"{_ENCODER}:_ElmoCharacterEncoder",
        "_Highway": "modules.highway:Highway",
    },
    "elmo_lstm": {"_ElmoLstm": "modules.elmo_lstm:ElmoLstm", "_LstmCell": _CELL},
    _ENCODER: {"Highway": "modules.highway:Highway"},
    "modules.lstm_cell": {"LstmCell": _CELL},
}
_DELETED = "bilm", "character_encoder", "elmo_lstm"


def add_deleted_modules() -> None:
    """Each stands in for one that no longer exists, and imports nothing until a pickle needs it."""
    for name in _DELETED:
        sys.modules[f"{__package__}.{name}"] = _Deleted(f"{__package__}.{name}")


def add_old_names(module: str) -> None:
    """A module that still exists calls this at its end, unless it imports those classes anyway."""
    for name, place in _moved_from(module).items():
        setattr(sys.modules[module], name, _class_at(place))


class _Deleted(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name not in (moved := _moved_from(self.__name__)):
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return _class_at(moved[name])


def _moved_from(module: str) -> dict[str, str]:
    return MOVED[module.removeprefix(f"{__package__}.")]


def _class_at(place: str) -> type:
    module, name = place.split(":")
    return getattr(import_module(f".{module}", __package__), name)
