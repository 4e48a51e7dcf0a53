"""Each module's packed weights, for as long as its own weights do not change.

They are held outside the modules, so that no state_dict, pickle or copy can include them.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage, nn

from . import storage_watch

T = TypeVar("T")


class Sources(NamedTuple):
    """Everything that a module's packed weights are made from."""

    stored: list[Tensor]  # parameters and buffers, whose storage is watched
    computed: list[Tensor]  # weights that are made anew for each call, which are compared whole
    options: object  # whatever else decides how they are packed, such as the backend's name


class _Entry(NamedTuple):
    packed: object
    fingerprint: list[tuple[UntypedStorage, object]]
    computed: list[Tensor]
    options: object


_entries: WeakKeyDictionary[nn.Module, _Entry] = WeakKeyDictionary()


def packed(module: nn.Module, sources: Sources, pack: Callable[[], T]) -> T:
    """What `pack` returned for this module before, unless the sources have changed since."""
    entry = _entries.get(module)
    if entry is not None and _is_current(entry, sources):
        return cast(T, entry.packed)
    del entry
    forget(module)  # Free the old copy before making the new one.
    with storage_watch.lock:
        result = pack()
    copies = [x.detach().clone() for x in sources.computed]
    _entries[module] = _Entry(result, _fingerprint(sources.stored), copies, sources.options)
    return result


def forget(module: nn.Module) -> None:
    if entry := _entries.pop(module, None):
        for storage, _ in entry.fingerprint:
            storage_watch.stop_watching(storage)


def holds(module: nn.Module) -> bool:
    return module in _entries


def _is_current(entry: _Entry, sources: Sources) -> bool:
    return (
        entry.options == sources.options
        and entry.fingerprint == _fingerprint(sources.stored)
        and len(entry.computed) == len(sources.computed)
        and all(map(torch.equal, entry.computed, sources.computed))
    )


def _fingerprint(tensors: list[Tensor]) -> list[tuple[UntypedStorage, object]]:
    """Each tensor's storage, with its place in that storage and the version of the contents."""
    fingerprint: list[tuple[UntypedStorage, object]] = []
    for x in tensors:
        storage = x.untyped_storage()
        version = storage_watch.version_of(storage, x)
        fingerprint.append((storage, (x.storage_offset(), x.shape, x.stride(), x.dtype, version)))
    return fingerprint
