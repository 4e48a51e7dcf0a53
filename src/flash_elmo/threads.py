"""How many threads the kernels use, and what a fork does to them."""

import os
import threading
import weakref

import torch

_used = False
_forked = False
_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()


def note_use() -> None:
    """From here on OpenMP's threads may exist. Importing the package alone affects no fork."""
    global _used
    _used = True


def count() -> int:
    """The kernels run on torch's own OpenMP threads, so they follow `torch.set_num_threads`."""
    note_use()
    return 1 if _forked else torch.get_num_threads()


class Lock:
    """A lock that a forked child finds free, since the thread that held it is not there."""

    def __init__(self) -> None:
        self.inner = threading.Lock()
        _locks.add(self)

    def __enter__(self) -> None:
        self.inner.acquire()

    def __exit__(self, *_: object) -> None:
        self.inner.release()


def _after_fork() -> None:
    global _forked
    for lock in _locks:
        lock.inner = threading.Lock()
    if _used:  # GNU OpenMP hangs if a child waits for the threads that its parent started
        _forked = True
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
