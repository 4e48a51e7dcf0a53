"""NPZ: an uncompressed ZIP64 archive with one .npy member for each record.

`zipfile` holds an archive's whole directory in memory, and cannot go on from an unfinished one. So
the records of the ZIP specification are packed here, and the directory waits on the disk.
"""

import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from ..files.atomic import durable
from .writer import OTHER_KEY, Arrays, Description, Entry, Part, Writer

_ZIP64 = 45  # the version of the specification that a reader needs
_UTF8_NAME = 0x800
_FIRST_DAY = 0x21  # 1980-01-01, so that equal runs give equal bytes
_SEE_ZIP64 = 0xFFFFFFFF
_TOTALS = struct.Struct("<QQ")  # starts a part's notes: the members and bytes up to its end


class NpzWriter(Writer):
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

    def write(self, part: Part, arrays: Arrays) -> None:
        members, size = self._totals_before(part.number)
        entries: list[list[bytes]] = [[]] * len(part.records)  # in the input's order
        with durable(self.path, "r+b") as file:
            file.truncate(file.seek(size))
            for i, array in arrays:
                entries[i] = [_write_member(file, *x) for x in _members(part.records[i], array)]
            totals = _TOTALS.pack(members + sum(map(len, entries)), file.tell())
        with durable(self._notes(part.number)) as notes:
            notes.writelines([totals, *map(b"".join, entries)])

    def finish(self, parts: int) -> None:
        members, size = self._totals_before(parts)
        with durable(self.path, "r+b") as file:
            file.truncate(file.seek(size))
            for number in range(parts):
                file.write(self._notes(number).read_bytes()[_TOTALS.size :])
            _write_end(file, members, size, comment_of(self.description))

    def _notes(self, number: int) -> Path:
        return self.folder / f"{number}.directory"

    def _totals_before(self, number: int) -> tuple[int, int]:
        return _TOTALS.unpack_from(self._notes(number - 1).read_bytes()) if number else (0, 0)


def comment_of(description: Description) -> bytes:
    comment = json.dumps(description).encode()
    if len(comment) > 0xFFFF:
        raise ValueError("NPZ cannot store so long a --warm-up or --word. Write HDF5 or Parquet.")
    return comment


def _members(entry: Entry, vectors: np.ndarray) -> Iterator[tuple[bytes, np.ndarray]]:
    yield f"{entry.key}.npy".encode(), vectors
    if notes := entry.notes():
        for name, array in {"tokens": np.array(entry.tokens, str), **notes}.items():
            yield f"{entry.key}/{name}.npy".encode(), array


def _write_member(file: IO[bytes], name: bytes, array: np.ndarray) -> bytes:
    """Append the array, and return its entry for the directory."""
    npy = io.BytesIO()
    np.lib.format.write_array_header_1_0(npy, np.lib.format.header_data_from_array_1_0(array))
    header, offset = npy.getvalue(), file.tell()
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
