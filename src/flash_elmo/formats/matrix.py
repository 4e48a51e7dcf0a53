"""One matrix with its keys, in HDF5 or NPZ: a row for each record, or for each use of a word.

Each part's rows wait in a file of their own, and are joined when all of them are done.
"""

import math
import zipfile
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import h5py
import numpy as np

from ..files.atomic import durable, overwriting, replacing
from .hdf5 import Hdf5Writer
from .npz import NpzWriter, comment_of
from .writer import Arrays, Entry, Part, Writer

_ROWS_AT_ONCE = 1024


class _Column(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    pieces: Iterator[np.ndarray]


class _MatrixWriter(Writer):
    @staticmethod
    def check_key(key: str) -> None:
        """Any text will do."""

    def start(self, parts: Iterable[Part]) -> None:
        """Nothing is shared between the parts."""

    def write(self, part: Part, arrays: Arrays) -> None:
        with replacing(self.folder / f"{part.number}.npz") as file:
            np.savez(file, **self._labels(part.records))  # type: ignore[arg-type]
        starts = np.cumsum([0, *(len(entry.places or [0]) for entry in part.records)])
        size = math.prod(self._row) * self.layout.stored_type.itemsize
        with overwriting(self.folder / f"{part.number}.rows") as file:
            for i, array in arrays:
                file.seek(starts[i] * size)
                file.write(np.moveaxis(array, -2, 0).tobytes() if self._of_uses else array.data)

    @property
    def _of_uses(self) -> bool:
        return "words" in self.description

    @property
    def _row(self) -> tuple[int, ...]:
        return (*([self.layout.depth] if self.layout.layers == "all" else []), self.layout.width)

    def _labels(self, entries: list[Entry]) -> dict[str, np.ndarray]:
        """What each row is: a record, which stands where its tokens do, or one of its tokens."""
        rows = [(x, i) for x in entries for i in x.places or [0]]
        labels = {"keys": np.array([x.key for x, _ in rows], str)}
        if self._of_uses:
            labels["tokens"] = np.array([x.tokens[i] for x, i in rows], str)
            labels["places"] = np.array([i for _, i in rows], "<i8")
        if "targets" in self.description:
            labels["targets"] = np.array([name for x in entries for name in x.targets or []], str)
        if self.description.get("offsets"):
            spans = [
                (x.offsets[i][0], x.offsets[i if self._of_uses else -1][1]) if x.offsets else (0, 0)
                for x, i in rows
            ]
            labels["offsets"] = np.array(spans, "<i8").reshape(-1, 2)
        return labels

    def _columns(self, parts: int) -> Iterator[_Column]:
        for name, empty in self._labels([]).items():
            sizes, kinds = zip(*((len(x), x.dtype) for x in self._pieces(name, parts)), strict=True)
            shape = sum(sizes), *empty.shape[1:]
            yield _Column(name, shape, np.result_type(*set(kinds)), self._pieces(name, parts))
        yield _Column("vectors", (shape[0], *self._row), self.layout.stored_type, self._rows(parts))

    def _pieces(self, name: str, parts: int) -> Iterator[np.ndarray]:
        for number in range(parts):
            with np.load(self.folder / f"{number}.npz") as labels:
                yield labels[name]

    def _rows(self, parts: int) -> Iterator[np.ndarray]:
        kind = self.layout.stored_type
        for number in range(parts):
            with (self.folder / f"{number}.rows").open("rb") as file:
                while data := file.read(_ROWS_AT_ONCE * math.prod(self._row) * kind.itemsize):
                    yield np.frombuffer(data, kind).reshape(-1, *self._row)


class Hdf5MatrixWriter(_MatrixWriter):
    read_description = staticmethod(Hdf5Writer.read_description)

    def finish(self, parts: int) -> None:
        with durable(self.path, "w+b") as raw, h5py.File(raw, "w") as file:
            file.attrs.update(self.description)
            for name, shape, dtype, pieces in self._columns(parts):
                kind = h5py.string_dtype() if dtype.kind == "U" else dtype
                dataset, done = file.create_dataset(name, shape, kind, track_times=False), 0
                for piece in filter(len, pieces):
                    dataset[done : done + len(piece)] = piece.astype(kind, copy=False)
                    done += len(piece)


class NpzMatrixWriter(_MatrixWriter):
    read_description = staticmethod(NpzWriter.read_description)

    def start(self, parts: Iterable[Part]) -> None:
        comment_of(self.description)

    def finish(self, parts: int) -> None:
        with durable(self.path) as raw, zipfile.ZipFile(raw, "w") as archive:
            archive.comment = comment_of(self.description)
            for name, shape, dtype, pieces in self._columns(parts):
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(member, header)
                    for piece in pieces:
                        member.write(piece.astype(dtype, copy=False).tobytes())
