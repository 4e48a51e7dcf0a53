"""Notices any write to a tensor's memory, usually without reading that memory.

Torch does not count a write through `.data` or NumPy in a tensor's version. But it does notice
every request for a writable pointer into copy-on-write storage. So a storage is marked
copy-on-write, and its checksum is remembered for as long as the mark stays. Nothing shares the
marked memory, so the first write copies nothing, and only clears the mark.

Some reads clear the mark too, such as `torch.save`, and then cost one checksum. Storage that cannot
be marked, such as shared memory, is checksummed every time.
"""

import ctypes
import functools
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from zlib_ng.zlib_ng import crc32

from .. import threads

_SAMPLES = 32
_private: Any = torch._C  # `_marks_work` tries the functions that are taken from here.

# Torch sets and clears the mark without a lock of its own. Hold this to read a weight's memory.
lock = threads.Lock()


class _Watch(NamedTuple):
    """What a storage held when it was marked.

    A pointer that was taken earlier, as by DLPack, can write without clearing the mark. So a few
    bytes are compared too, which finds an update of the whole tensor.
    """

    version: object
    address: int
    samples: memoryview  # a view of the storage, which is valid while its address stays the same
    sampled: bytes


# Modules that share a parameter share its watch, so that none of them hides a write from another.
_watches: WeakKeyDictionary[UntypedStorage, _Watch] = WeakKeyDictionary()


def version_of(storage: UntypedStorage, tensor: Tensor) -> object:
    """A value that changes whenever the storage's contents do. `tensor` is any view of it."""
    watch = _watches.get(storage)
    if (
        watch is not None
        and _private._is_cow_tensor(tensor)
        and _private._data_address(tensor) == watch.address  # `data_ptr` would clear the mark.
        and watch.samples == watch.sampled
    ):
        return watch.version
    with lock:
        _watches.pop(storage, None)
        address, memory = storage.data_ptr(), _memory_of(storage)
        # On a GPU, packing again is as quick as a checksum, so each doubt counts as a change.
        version = crc32(memory) if tensor.is_cpu else object()
        if _marks_work() and not _numpy_may_write(storage) and _mark(tensor):
            samples = memory[:: len(memory) // _SAMPLES | 1]  # an odd step reaches every column
            _watches[storage] = _Watch(version, address, samples, bytes(samples))
        return version


def stop_watching(storage: UntypedStorage) -> None:
    """Clear the mark, so that torch's own operations meet ordinary storage."""
    with lock:
        if _watches.pop(storage, None) is not None:
            storage.data_ptr()


def _memory_of(storage: UntypedStorage) -> memoryview:
    """The storage's bytes, or none if it is not on the CPU."""
    if storage.device.type != "cpu" or not storage.nbytes():
        return memoryview(b"")
    return memoryview((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())).cast("B")


def _numpy_may_write(storage: UntypedStorage) -> bool:
    """Storage that NumPy has seen cannot be resized, and an array that is alive still holds it."""
    own_holders = 2  # the tensor, and `storage` itself
    return not storage.resizable() and _private._storage_Use_Count(storage._cdata) > own_holders


def _mark(tensor: Tensor) -> bool:
    """Make the storage copy-on-write. This fails for memory that torch does not own."""
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:
        return False
    return _private._is_cow_tensor(tensor)


@functools.cache
def _marks_work() -> bool:
    """Whether this version of torch has the private functions above, and they act as expected."""
    probe = torch.zeros(4, dtype=torch.float32, device="cpu")
    storage, address = probe.untyped_storage(), probe.data_ptr()
    try:
        for write in (lambda: probe.data.add_(1), lambda: probe.numpy().fill(2)):
            stayed = _mark(probe) and _private._data_address(probe[1:]) == address
            if not (stayed and _private._is_cow_tensor(probe)):
                return False
            write()
            if _private._is_cow_tensor(probe) or probe.data_ptr() != address:
                return False
        array = probe.numpy()
        noticed = _numpy_may_write(storage)
        del array
        return noticed
    except (AttributeError, TypeError, RuntimeError):
        return False
