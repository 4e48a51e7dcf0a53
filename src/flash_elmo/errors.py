"""Failures that need plainer words than Python, torch or h5py give them."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from types import FrameType

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_NO_MEMORY = re.compile(
    "can(no|')t allocate memory|not enough memory|out of memory|memory allocation failed"
    "|bad_alloc|failed to map segment",
    re.IGNORECASE,
)


class NoRoom(OSError):
    def __str__(self) -> str:
        import tempfile

        if self.filename != tempfile.tempdir:
            return f"There is no room for {self.filename}: {self.strerror}."
        return (
            f"There is no room in the temporary folder {self.filename}: {self.strerror}. "
            "Free some, or set TMPDIR to another folder."
        )


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it, as a traceback would show them."""
    while error is not None:
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(cause, MemoryError)
        or (
            isinstance(cause, RuntimeError | OSError | ImportError)
            and _NO_MEMORY.search(str(cause))
        )
        for cause in causes(error)
    )


@contextmanager
def writing_to(place: os.PathLike[str]) -> Iterator[None]:
    """Say that this place is full, however the block comes to fail for that."""
    try:
        yield
    except NoRoom:
        raise
    except Exception as error:
        for cause in causes(error):
            if isinstance(cause, OSError) and (number := cause.errno) in _NO_ROOM:
                raise NoRoom(number, os.strerror(number), os.fspath(place)) from error
        raise


class MissingTorch(ModuleNotFoundError):
    """In an install without torch, each of our imports of it fails with this."""


class _LastFinder:
    """Python asks this only for a module that is nowhere. It leaves others' imports alone."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "torch" and _importer(sys._getframe(1)).startswith("flash_elmo."):  # noqa: SLF001
            raise MissingTorch(
                "This needs torch, which flash-elmo's slim install leaves out: pip install torch",
                name=name,
            )


def _importer(frame: FrameType) -> str:
    """The name of the module whose `import` statement is running."""
    while frame.f_back and frame.f_code.co_filename == "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def explain_missing_torch() -> None:
    if "torch" not in sys.modules and find_spec("torch") is None:
        sys.meta_path.append(_LastFinder)
