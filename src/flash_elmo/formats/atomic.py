"""Outputs that appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def whole_or_nothing(path: Path, force: bool) -> Iterator[Path]:
    """Yield a path to write, which becomes `path` only if the block succeeds."""
    _check_free(path, force)
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    partial = target.with_name(f".flash-elmo-{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        _check_free(path, force)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _check_free(path: Path, force: bool) -> None:
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} is not a regular file. Give the name of a file to write.")
    if path.exists() and not force:
        raise FileExistsError(f"{path} already exists. Use --force to replace it.")
