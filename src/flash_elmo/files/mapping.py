"""Reads a file where its file system cannot map it, as some on clusters cannot."""

import errno
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def mapped_or_read(mapped: Callable[[], T], read: Callable[[], T]) -> T:
    try:
        return mapped()
    except OSError as error:
        if error.errno != errno.ENODEV:
            raise
        return read()
