"""Finds and opens a model's files, alike on disk and inside a zip."""

import codecs
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import h5py

from ..errors import is_out_of_memory, writing_to

Entry = Path | zipfile.Path
# Sets of patterns, best first. The first pattern is the name that messages use.
Names = tuple[tuple[str, ...], ...]

_MAX_DEPTH = 4
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def damaged(file: Entry | str, kind: str, cause: Exception | str, brief: bool = False) -> Exception:
    """The error to raise for a file that could not be read. `brief` gives only the cause's type."""
    if isinstance(cause, Exception) and is_out_of_memory(cause):
        return MemoryError(f"Could not read {file}")
    shown = type(cause).__name__ if brief else cause
    return ValueError(
        f"{file} is incomplete, damaged or not {kind} ({shown}). Replace it with a fresh copy."
    )


def refuse_lfs_pointer(file: Entry) -> None:
    if not file.is_file():
        return
    with file.open("rb") as content:
        start = content.read(64)
    if start.removeprefix(codecs.BOM_UTF8).startswith(_LFS_POINTER):
        raise ValueError(
            f"{file} is a Git LFS pointer, and not the file that it stands for. Run `git lfs pull` "
            "in its repository, or download the file itself."
        )


@contextmanager
def open_folder(path: Path) -> Iterator[Entry]:
    """A folder, or the top of a zip."""
    if path.is_dir():
        yield path
        return
    try:
        with zipfile.ZipFile(path) as archive:
            if any(member.header_offset < 0 for member in archive.infolist()):
                raise zipfile.BadZipFile("Its index points outside it")
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise ValueError(f"{path} is encrypted. Unpack it, and give the folder.")
            yield zipfile.Path(archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise damaged(path, "a zip or a tar archive", error) from None
    except NotImplementedError as error:
        raise ValueError(f"Cannot read {path}: {error}. Unpack it, and give the folder.") from None


@contextmanager
def seekable(file: Entry) -> Iterator[Path | IO[bytes]]:
    """What h5py and torch can open. Each seek back in a zip would unpack it from the start."""
    if isinstance(file, Path):
        yield file
        return
    room = writing_to(Path(tempfile.gettempdir()))  # closing a full file fails too
    with file.open("rb") as packed, room, tempfile.TemporaryFile() as unpacked:
        try:
            shutil.copyfileobj(packed, unpacked)
            unpacked.seek(0)
        except OSError as error:
            raise OSError(
                f"Could not unpack {file} into {tempfile.gettempdir()}: {error}. "
                "Set TMPDIR to another folder, or unpack the zip and give the folder."
            ) from None
        yield unpacked


@contextmanager
def open_hdf5(file: Entry) -> Iterator[h5py.File]:
    refuse_lfs_pointer(file)
    with seekable(file) as source:
        try:
            with h5py.File(source, "r", locking=False) as datasets:
                yield datasets
        except PermissionError:
            raise
        except (OSError, KeyError, RuntimeError) as error:  # h5py raises all three for damage
            raise damaged(file, "an HDF5 file", error) from None


def matching(folder: Entry, *patterns: str) -> list[Entry]:
    """The files whose names match, in any letter case."""
    return [
        entry
        for entry in _entries(folder)
        if any(fnmatchcase(entry.name.lower(), pattern) for pattern in patterns) and entry.is_file()
    ]


def best(folder: Entry, names: Names, way_out: str) -> Entry | None:
    """The file that has the best of these names. `way_out` says what to do if several have."""
    for patterns in names:
        found = matching(folder, *patterns)
        if len(found) > 1:
            raise ValueError(
                f"{folder} has several files that could be its {names[0][0]}: {_listed(found)}. "
                f"{way_out}"
            )
        if found:
            return found[0]
    return None


def only(folder: Entry, names: Names) -> Entry:
    file = best(folder, names, "Keep one, or name the model's two files as OPTIONS,WEIGHTS.")
    if file is None:
        raise FileNotFoundError(f"{folder} has no {names[0][0]}.")
    refuse_lfs_pointer(file)
    return file


def descend(top: Entry, *patterns: str) -> Entry:
    """`top`, or the one folder wrapped in it, that has a matching file. Failing that, `top`."""
    folder = top
    for _ in range(_MAX_DEPTH):
        if matching(folder, *patterns):
            return folder
        inner = [entry for entry in _entries(folder) if entry.is_dir()]
        holders = [entry for entry in inner if matching(entry, *patterns)]
        if len(holders) > 1:
            raise ValueError(f"{folder} holds several models: {_listed(holders)}. Give one folder.")
        if len(holders or inner) != 1:
            break
        (folder,) = holders or inner
    return top


def _entries(folder: Entry) -> list[Entry]:
    """Without the shadows of each file that macOS adds."""
    entries: list[Entry] = list(folder.iterdir())
    return [entry for entry in entries if not entry.name.startswith(("._", "__MACOSX"))]


def _listed(entries: list[Entry]) -> str:
    return ", ".join(sorted(entry.name for entry in entries))
