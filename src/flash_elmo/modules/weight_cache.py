"""Each module's packed weights, for as long as its own weights do not change.

They are held outside the modules, so that no state_dict, pickle or copy can include them.
"""

from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from .fingerprint import Fingerprint

_entries: WeakKeyDictionary[nn.Module, tuple[Fingerprint, Any]] = WeakKeyDictionary()


def find(module: nn.Module, stored: list[Tensor], computed: list[Tensor], context: object) -> Any:
    """What was kept, or None. A stale entry goes at once, to make room for the next."""
    if (entry := _entries.get(module)) and entry[0].matches(stored, computed, context):
        return entry[1]
    forget(module)
    return None


def keep(
    module: nn.Module, stored: list[Tensor], computed: list[Tensor], context: object, packed: object
) -> None:
    _entries[module] = Fingerprint(stored, computed, context), packed


def forget(module: nn.Module) -> None:
    _entries.pop(module, None)


def holds(module: nn.Module) -> bool:
    return module in _entries
