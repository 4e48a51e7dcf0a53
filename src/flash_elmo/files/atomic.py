"""Files that have reached the disk, and appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

LEFTOVERS = ".flash-elmo-*.partial"  # of `replacing`, after a kill


@contextmanager
def durable(path: Path, mode: str = "wb") -> Iterator[IO[bytes]]:
    """Open a file whose bytes have reached the disk when the block ends."""
    with path.open(mode) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def overwriting(path: Path) -> Iterator[IO[bytes]]:
    """As `durable`, for a file that always gets the same bytes. It is never emptied, so that a
    worker of a killed run, which is still at work, cannot spoil what another has finished.
    """
    path.touch()
    with durable(path, "r+b") as file:
        yield file


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that becomes `path` if the block succeeds. No other run may be writing it."""
    target = path.resolve()
    partial = target.with_name(LEFTOVERS.replace("*", path.name))
    try:
        with durable(partial) as file:
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
