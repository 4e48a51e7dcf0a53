"""The file that holds a packed model: a description, and named parts that are mapped and not read.

The file is HDF5, with `_SIGNATURE` in its user block. Each part is one aligned dataset of bytes,
and the description is a JSON attribute. HDF5 keeps checksums of that attribute and of where the
datasets are. The description has each part's CRC-32. Version 1 had none, and instead the signature
was followed by the SHA-256 of all that comes after the user block.
"""

import hashlib
import json
import mmap
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from ..files.mapping import mapped_or_read

FORMAT_VERSION = 2
_SIGNATURE = b"flash-elmo packed model\n"
_HEADER_BYTES = 4096

Description = dict[str, Any]  # as JSON holds it
Parts = dict[str, np.ndarray]  # of bytes


def is_packed(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SIGNATURE)) == _SIGNATURE


def write(raw: IO[bytes], description: Description, parts: Parts) -> None:
    """`raw` must be empty, and open for reading too."""
    from ..backends import cpu

    versions = {"format_version": FORMAT_VERSION, "layout_version": cpu.LAYOUT_VERSION}
    description = description | versions | {"crc32": _checksums(parts)}
    aligned = {"alignment_threshold": 1, "alignment_interval": cpu.ALIGNMENT}
    with h5py.File(
        raw, "w", libver=("v110", "v110"), userblock_size=_HEADER_BYTES, **aligned
    ) as file:
        file.attrs["description"] = np.bytes_(json.dumps(description))
        for name, part in parts.items():
            file[name] = part
    raw.seek(0)
    raw.write(_SIGNATURE)


class PackedFile:
    """Once it is open, the file may be deleted, or replaced by renaming another."""

    def __init__(self, name: str, memory: mmap.mmap, descriptor: int | None = None) -> None:
        """`descriptor` is the open file, if `memory` shows whatever is later written to it."""
        from ..backends import cpu

        self.name, self._memory, self._descriptor = name, memory, descriptor
        self._stamp, self._is_overwritten = self._current_stamp(), False
        self._header, self._verified = memory[:_HEADER_BYTES], set[str]()
        with damage_named(name), h5py.File(memory) as file:
            self.description: Description = json.loads(file.attrs["description"])
            is_newer = (
                self.description["format_version"] > FORMAT_VERSION
                or self.description["layout_version"] > cpu.LAYOUT_VERSION
            )
            self.parts: Parts = {
                name: np.frombuffer(memory, np.uint8, part.size, part.id.get_offset())
                for name, part in ({} if is_newer else file).items()
            }
        if is_newer:
            raise ValueError(f"{name} was packed by a newer flash-elmo. Upgrade to open it.")

    @staticmethod
    def open(path: Path, name: str) -> "PackedFile":
        def mapped() -> PackedFile:
            with path.open("rb") as file:
                memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                descriptor = os.dup(file.fileno())
            weakref.finalize(memory, os.close, descriptor)
            return PackedFile(name, memory, descriptor)

        return mapped_or_read(mapped, lambda: PackedFile.from_bytes(name, path.read_bytes()))

    @staticmethod
    def from_bytes(name: str, content: bytes) -> "PackedFile":
        memory = mmap.mmap(-1, len(content))  # This is aligned, unlike bytes.
        memory.write(content)
        return PackedFile(name, memory)

    def verify(self, names: Iterable[str]) -> None:
        """Raise unless these parts are as they were written. Each is read only the first time."""
        self.require_unchanged()
        with damage_named(self.name):
            if unread := set(names) - self._verified:
                if not self._has_right_checksums(unread):
                    raise ValueError("its weights have the wrong checksum")
                self._verified |= unread if "crc32" in self.description else set(self.parts)

    def require_unchanged(self) -> None:
        """Raise if the file was written over in place, which changes the mapped weights too.

        Renaming or deleting the file changes its times as well, so the checksums decide.
        """
        if not self._is_overwritten and (stamp := self._current_stamp()) != self._stamp:
            # Reading past the end of a file that has become shorter would crash the process.
            is_whole = stamp[0] == len(self._memory)
            self._is_overwritten = not (is_whole and self._has_right_checksums(self._verified))
            self._stamp = stamp
        if self._is_overwritten:
            raise ValueError(
                f"{self.name} was overwritten while this model was using it. Load it again. To "
                "replace a packed file safely, write the new one beside it and rename that."
            )

    def _current_stamp(self) -> tuple[int, ...]:
        if self._descriptor is None:
            return ()
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _has_right_checksums(self, names: Iterable[str]) -> bool:
        if "crc32" in self.description:
            found = _checksums({name: self.parts[name] for name in names})
            return found.items() <= self.description["crc32"].items()
        with memoryview(self._memory) as view:
            return hashlib.sha256(view[_HEADER_BYTES:]).hexdigest().encode() in self._header


@contextmanager
def damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"{name} is a packed model that is cut short or damaged ({error}). "
            "Copy it again, or run `flash-elmo pack --force` again."
        ) from None


def _checksums(parts: Parts) -> dict[str, int]:
    from zlib_ng.zlib_ng import crc32  # It is four times as fast as zlib's.

    return {name: crc32(part.data) for name, part in parts.items()}
