"""How many cores there are, how many threads the kernels use, and what a fork does to them.

joblib counts cores too, but importing it takes longer than embedding a sentence.
"""

import ctypes
import functools
import math
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class Renewable(Protocol):
    def renew(self) -> None:
        """Forget the other threads, which a forked child does not have."""


_used = False
_forked = False
_renewables: "weakref.WeakSet[Renewable]" = weakref.WeakSet()
_chosen: ContextVar[int] = ContextVar("threads", default=0)


@functools.cache
def cores() -> int:
    """How many cores this process may use, within its affinity and its CPU quotas."""
    from . import _native  # Imported late, because a GPU runs without it.

    quotas = _limits("cpu", ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
    return min([_native.usable_cpus(), *(math.ceil(quota / period) for quota, period in quotas)])


def free_memory() -> int:
    """How many more bytes this process and its children may use, at most."""
    import psutil

    limits = _limits("memory", ["memory.max"], ["memory.limit_in_bytes"])
    return min([psutil.virtual_memory().available, *(limit for (limit,) in limits)])


def _limits(controller: str, files: list[str], version_1_files: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and for each one above it.

    A group that sets no limit is left out.
    """
    try:
        lines = os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines()
    except OSError:  # Only Linux has control groups.
        return
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers:
            root, names = _CGROUP_ROOT, files
        elif controller in controllers.split(","):
            root, names = _CGROUP_ROOT / controller, version_1_files
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in own, *own.parents:
            with suppress(OSError):  # A container sees only its own part of the tree.
                values = " ".join((root / folder / name).read_text() for name in names).split()
                if values and all(map(str.isdecimal, values)):
                    yield list(map(int, values))


@functools.cache
def torch_default() -> int:
    """What `torch.get_num_threads()` would say in a new process."""
    for name in "MKL_NUM_THREADS", "OMP_NUM_THREADS":
        first = os.environ.get(name, "").partition(",")[0].strip()
        if first.isdecimal() and int(first):
            return int(first)
    if sys.platform == "darwin" and (fast_cores := _performance_cores()) > 1:
        return fast_cores
    import psutil

    return psutil.cpu_count(logical=False) or cores()


def _performance_cores() -> int:
    """A Mac's cores without its efficiency cores, or 0 if the system does not tell them apart."""
    found = ctypes.c_int32(0)
    size = ctypes.c_size_t(ctypes.sizeof(found))
    ctypes.CDLL(None).sysctlbyname(
        b"hw.perflevel0.physicalcpu",
        ctypes.pointer(found),
        ctypes.pointer(size),
        None,
        ctypes.c_size_t(0),
    )
    return found.value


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
    torch = sys.modules.get("torch")
    return getattr(torch, "get_num_threads", int)() if torch else 0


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


class ReentrantLock(Lock):
    """One that its holder can take again, as it must when a signal's handler interrupts it."""

    def renew(self) -> None:
        self._inner: Any = threading.RLock()  # noqa: TID251

    def is_mine(self) -> bool:
        return self._inner._is_owned()  # noqa: SLF001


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
