"""Lets one run at a time work in a folder, on file systems with and without locks."""

import errno
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

# 524 is Linux's own ENOTSUPP, which NFS and Cray's file systems let through.
_NO_LOCKS = errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524
_HEARTBEAT_SECONDS = 1.0
_EXPIRY_SECONDS = 20.0  # without a heartbeat, after which a run on another machine is taken as dead


class Busy(Exception):
    """Another run holds the folder, or has just removed it."""


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder, or raise `Busy`. A run that was killed holds nothing."""
    lock = filelock.FileLock(folder / "lock", timeout=0)
    try:
        lock.acquire()
    except (filelock.Timeout, FileNotFoundError):
        raise Busy from None
    except NotImplementedError:  # what older releases of filelock make of ENOSYS
        pass
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        if lock.is_locked:
            yield
        else:
            with _marked(folder):
                yield
    finally:
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


@contextmanager
def _marked(folder: Path) -> Iterator[None]:
    """Each run writes a marker before it looks for the others', so two cannot miss each other."""
    marker = folder / f"lock@{_machine()}@{os.getpid()}@{secrets.token_hex(4)}"
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(marker)

    try:
        try:
            marker.touch()
        except FileNotFoundError:
            raise Busy from None
        threading.Thread(target=beat, daemon=True).start()
        for other in set(folder.glob("lock@*")) - {marker}:
            with suppress(FileNotFoundError):
                if _is_alive(other, marker):
                    raise Busy
                other.unlink()
        yield
    finally:
        ended.set()
        with suppress(OSError):
            marker.unlink()


def _is_alive(other: Path, own: Path) -> bool:
    import psutil

    _, machine, pid, _ = other.name.split("@")
    last_beat = _modified(other)
    if machine == _machine():
        try:
            process = psutil.Process(int(pid))
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
            if process.create_time() <= last_beat:  # or else its id may have been used again
                return True
        except psutil.NoSuchProcess:
            return False
    # Both times come from the file server, so the machines' clocks need not agree.
    age = max(0.0, _modified(own) - last_beat)
    deadline = time.monotonic() + _EXPIRY_SECONDS - age
    while time.monotonic() < deadline:
        time.sleep(_HEARTBEAT_SECONDS / 4)
        if _modified(other) != last_beat:
            return True
    return False


def _modified(path: Path) -> float:
    with path.open("rb") as file:  # NFS may answer a plain stat from its cache
        return os.fstat(file.fileno()).st_mtime


def _machine() -> str:
    """Containers may share a host's name, but each numbers its own processes."""
    name = socket.gethostname().encode().hex()[:128]
    with suppress(OSError):
        return f"{name}-{os.stat('/proc/self/ns/pid').st_ino}"
    return name
