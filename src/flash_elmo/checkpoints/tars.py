"""Knows a tar by its content, whatever its name, and unpacks it."""

import lzma
import re
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ..errors import writing_to
from .folders import damaged

if TYPE_CHECKING:
    import tarfile

_HDF5 = b"\x89HDF"
_COMPRESSED = b"\x1f\x8b", b"BZh", b"\xfd7zXZ"  # so that a damaged one is called a damaged tar


def is_tar(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(8)
    if start.startswith(_HDF5):
        return False
    import tarfile  # which the usual model, in HDF5, need not wait for

    return start.startswith(_COMPRESSED) or tarfile.is_tarfile(path)


def unpack(path: Path, folder: Path, place: Callable[[Path], Path | None] = Path) -> None:
    """Copy each file to `place(its name)` in `folder`, unless that is None.

    Only plain files are made, and only inside the folder. `extractall` promises that only with a
    `filter`, which Pythons before 3.10.12 and 3.11.4 lack.
    """
    import tarfile

    try:
        with writing_to(folder.parent), tarfile.open(path) as tar:
            for member in tar:
                name = place(_inside(member.name))
                if name and (packed := _content(tar, member)):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("wb") as copy:
                        shutil.copyfileobj(packed, copy)
            while tar.fileobj.read(1 << 20):  # the checksum is at the very end
                pass
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):  # the system's, and not a decompressor's
            raise
        raise damaged(path, "a tar archive", error, brief=True) from None


def _inside(name: str) -> Path:
    """Without a root, a drive or a way up."""
    return Path(*(part for part in re.split(r"[/\\]", name.replace(":", "_")) if part != ".."))


def _content(tar: "tarfile.TarFile", member: "tarfile.TarInfo") -> IO[bytes] | None:
    """A link has the content of the member that it leads to."""
    try:
        return tar.extractfile(member)
    except (KeyError, RecursionError):  # it leads to none
        return None
