"""How many threads the kernels use, and what a fork does to them."""

import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol

from .cpus import cores, torch_default


class Renewable(Protocol):
    def renew(self) -> None:
        """Forget the other threads, which a forked child does not have."""


_used = False
_forked = False
_renewables: "weakref.WeakSet[Renewable]" = weakref.WeakSet()
_chosen: ContextVar[int] = ContextVar("threads", default=0)


def note_use() -> None:
    """From here on OpenMP's threads may exist. Importing the package alone affects no fork."""
    global _used
    _used = True


def count() -> int:
    """As many as torch uses or would use, but no more than the cores that can run them."""
    note_use()
    wanted = _chosen.get() or _torch_threads() or torch_default()
    return min(wanted, cores()) if wanted > 1 else 1


def can_borrow(threads: int) -> bool:
    """OpenMP would end and restart its threads if asked for another number than torch's."""
    return not _forked and threads == _torch_threads()


def _torch_threads() -> int:
    """0 unless the program has imported torch, which another thread may still be doing."""
    return getattr(sys.modules.get("torch"), "get_num_threads", int)()


@contextmanager
def using(threads: int) -> Iterator[None]:
    """Give this thread's kernels their own number of threads, and leave torch's alone."""
    token = _chosen.set(threads)
    try:
        yield
    finally:
        _chosen.reset(token)


def renew_after_fork(holder: Renewable) -> None:
    _renewables.add(holder)


class Lock:
    """A lock that a forked child finds free, since the thread that held it is not there."""

    def __init__(self) -> None:
        self.renew()
        renew_after_fork(self)

    def renew(self) -> None:
        self._inner = threading.Lock()  # noqa: TID251

    # `with` then calls the C methods directly, so that no interrupt can leave the lock held.
    __enter__ = property(lambda self: self._inner.__enter__)
    __exit__ = property(lambda self: self._inner.__exit__)


def _after_fork() -> None:
    global _forked
    for holder in _renewables:
        holder.renew()
    # GNU OpenMP hangs if a child waits for the threads that its parent started.
    if _used and _torch_threads():
        _forked = True
        sys.modules["torch"].set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
