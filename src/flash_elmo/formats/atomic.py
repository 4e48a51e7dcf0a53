"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def whole_or_nothing(path: Path, force: bool) -> Iterator[Path]:
    """Yield a path to write, which becomes `path` only if the block succeeds."""
    check_free(path, force)
    target = path.resolve()
    partial = target.with_name(f".flash-elmo-{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        check_free(path, force)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def durable(path: Path, mode: str = "wb") -> Iterator[IO[bytes]]:
    """Open a file whose bytes have reached the disk when the block ends."""
    with path.open(mode) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def check_free(path: Path, force: bool) -> None:
    if not (folder := path.resolve().parent).is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {folder} does not exist.")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} is not a regular file. Give the name of a file to write.")
    if path.exists() and not force:
        raise FileExistsError(f"{path} already exists. Use --force to replace it.")
