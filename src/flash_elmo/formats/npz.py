"""NPZ: an uncompressed ZIP64 archive with one .npy member for each record.

`zipfile` holds an archive's whole directory in memory, and cannot go on from an unfinished one. So
the records of the ZIP specification are packed here, and the directory waits on the disk.
"""

import io
import json
import math
import struct
import zipfile
import zlib
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import IO

import numpy as np

from ..files.atomic import durable, overwriting, replacing
from .writer import OTHER_KEY, Arrays, Description, Entry, Part, Writer

_ZIP64 = 45  # the version of the specification that a reader needs
_UTF8_NAME = 0x800
_FIRST_DAY = 0x21  # 1980-01-01, so that equal runs give equal bytes
_SEE_ZIP64 = 0xFFFFFFFF
_TOTALS = struct.Struct("<QQ")  # the members and the bytes up to some point
_LOCAL_HEADER_BYTES = 50  # before and after a member's name


class NpzWriter(Writer):
    """Every member's size is known beforehand, so each goes straight to its place."""

    SHARES_ONE_FILE = True

    @staticmethod
    def check_key(key: str) -> None:
        if "/" in key or "\\" in key or key.endswith(".npy"):
            raise ValueError(f"NPZ would take the id {key!r} for a path. {OTHER_KEY}")

    @staticmethod
    def read_description(path: Path) -> Description:
        try:
            with zipfile.ZipFile(path) as archive:
                return json.loads(archive.comment)
        except zipfile.BadZipFile as error:
            raise ValueError(error) from None

    def start(self, parts: Iterable[Part]) -> None:
        comment_of(self.description)
        self.path.touch()
        self.resume(parts)

    def resume(self, parts: Iterable[Part]) -> None:
        """Note the totals before each part, and after the last."""
        if self._totals.exists():
            return
        members = size = 0
        with replacing(self._totals) as file:
            file.write(_TOTALS.pack(0, 0))
            for part in parts:
                for sizes in map(self._sizes, part.records):
                    members, size = members + len(sizes), size + sum(sizes)
                file.write(_TOTALS.pack(members, size))

    def write(self, part: Part, arrays: Arrays) -> None:
        _, start = self._totals_before(part.number)
        starts = list(accumulate((sum(self._sizes(x)) for x in part.records), initial=start))
        entries = [b""] * len(part.records)  # in the input's order
        with durable(self.path, "r+b") as file:
            for i, array in arrays:
                file.seek(starts[i])
                members = {f"{part.records[i].key}.npy": array, **_notes(part.records[i])}
                entries[i] = b"".join(_write_member(file, *member) for member in members.items())
        with overwriting(self._directory(part.number)) as directory:
            directory.writelines([_TOTALS.pack(*self._totals_before(part.number + 1)), *entries])

    def finish(self, parts: int) -> None:
        members, size = self._totals_before(parts)
        with durable(self.path, "r+b") as file:
            file.truncate(file.seek(size))
            for number in range(parts):
                file.write(self._directory(number).read_bytes()[_TOTALS.size :])
            _write_end(file, members, size, comment_of(self.description))

    @property
    def _totals(self) -> Path:
        return self.folder / "totals"

    def _directory(self, number: int) -> Path:
        """The totals up to this part's end, and then its entries for the archive's directory."""
        return self.folder / f"{number}.directory"

    def _totals_before(self, number: int) -> tuple[int, int]:
        with self._totals.open("rb") as file:
            file.seek(number * _TOTALS.size)
            return _TOTALS.unpack(file.read(_TOTALS.size))

    def _sizes(self, entry: Entry) -> list[int]:
        """How many bytes each of the record's members takes in the archive."""
        members = [(f"{entry.key}.npy", self.layout.stored_type, self.layout.shape(entry.size))]
        members += [(name, array.dtype, array.shape) for name, array in _notes(entry).items()]
        return [
            _LOCAL_HEADER_BYTES
            + len(name.encode())
            + len(_npy_header(dtype, shape))
            + math.prod(shape) * dtype.itemsize
            for name, dtype, shape in members
        ]


def comment_of(description: Description) -> bytes:
    comment = json.dumps(description).encode()
    if len(comment) > 0xFFFF:
        raise ValueError("NPZ cannot store so long a --warm-up. Write HDF5 or Parquet.")
    return comment


def _notes(entry: Entry) -> dict[str, np.ndarray]:
    """The members that go with a record's vectors."""
    if not (notes := entry.notes()):
        return {}
    notes = {"tokens": np.array(entry.tokens, str), **notes}
    return {f"{entry.key}/{name}.npy": array for name, array in notes.items()}


@lru_cache(maxsize=4096)
def _npy_header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    npy = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        npy, {"descr": dtype.str, "fortran_order": False, "shape": shape}
    )
    return npy.getvalue()


def _write_member(file: IO[bytes], path: str, array: np.ndarray) -> bytes:
    """Write the array at the file's position, and return its entry for the directory."""
    name, header, offset = path.encode(), _npy_header(array.dtype, array.shape), file.tell()
    size, crc = len(header) + array.nbytes, zlib.crc32(array.data, zlib.crc32(header))
    common = struct.pack(
        "<5H3IH", _ZIP64, _UTF8_NAME, 0, 0, _FIRST_DAY, crc, _SEE_ZIP64, _SEE_ZIP64, len(name)
    )
    extra = struct.pack("<2H2Q", 1, 16, size, size)
    file.writelines([b"PK\3\4", common, struct.pack("<H", len(extra)), name, extra, header])
    file.write(array.data)
    extra = struct.pack("<2H3Q", 1, 24, size, size, offset)
    rest = struct.pack("<4H2I", len(extra), 0, 0, 0, 0, _SEE_ZIP64)
    return b"".join([b"PK\1\2", struct.pack("<H", _ZIP64), common, rest, name, extra])


def _write_end(file: IO[bytes], members: int, directory: int, comment: bytes) -> None:
    """Close the archive, whose directory runs from the offset `directory` to here."""
    end = file.tell()
    totals = members, members, end - directory, directory
    if members:  # NumPy knows an empty archive by its starting with the last record
        file.write(b"PK\6\6" + struct.pack("<Q2H2I4Q", 44, _ZIP64, _ZIP64, 0, 0, *totals))
        file.write(b"PK\6\7" + struct.pack("<IQI", 0, end, 1))
    capped = map(min, totals, (0xFFFF, 0xFFFF, _SEE_ZIP64, _SEE_ZIP64))
    file.write(b"PK\5\6" + struct.pack("<4H2IH", 0, 0, *capped, len(comment)) + comment)
