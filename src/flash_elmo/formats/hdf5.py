"""HDF5: one dataset for each record.

A file that the HDF5 library has open does not survive a crash. So the library only lays the file
out, with room for every dataset, and the vectors go straight to their places afterwards.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5p, h5s, h5t

from ..files.atomic import durable
from .writer import OTHER_KEY, Arrays, Description, Entry, Part, Writer

_CACHE_BYTES = 1 << 19  # of the file's structure, which takes many times that in memory
_TEXT = h5py.string_dtype()
_TEXT_TYPES = h5t.py_create(_TEXT, logical=True), h5t.py_create(_TEXT)  # in the file, and in memory
_NUMBER_TYPES = h5t.STD_I64LE, h5t.STD_I64LE


class Hdf5Writer(Writer):
    SHARES_ONE_FILE = True

    @staticmethod
    def check_key(key: str) -> None:
        if "/" in key or key == ".":
            raise ValueError(f"HDF5 would take the id {key!r} for a path. {OTHER_KEY}")

    @staticmethod
    def read_description(path: Path) -> Description:
        with h5py.File(path, locking=False) as file:
            return {name: np.asarray(value).tolist() for name, value in file.attrs.items()}

    def start(self, parts: Iterable[Part]) -> None:
        reserved = h5p.create(h5p.DATASET_CREATE)
        reserved.set_alloc_time(h5d.ALLOC_TIME_EARLY)
        reserved.set_fill_time(h5d.FILL_TIME_NEVER)
        reserved.set_obj_track_times(False)
        kind = h5t.py_create(self.layout.stored_type)
        link = h5p.create(h5p.LINK_CREATE)
        link.set_char_encoding(h5t.CSET_UTF8)
        # Groups in the format of HDF5 1.8 stay quick with millions of names.
        with durable(self.path, "w+b") as raw, h5py.File(raw, "w", libver=("v108", "v108")) as file:
            _limit_cache(file)
            file.attrs.update(self.description)
            for part in parts:
                offsets = []
                for entry in part.records:
                    # h5py's low-level calls take a fraction of the time of its usual ones.
                    name, space = entry.key.encode(), _space(self.layout.shape(entry.size))
                    dataset = h5d.create(file.id, name, kind, space, reserved, link)
                    if self.description["tokenize"] != "none" or entry.places:
                        _store_tokens(file, dataset, entry)
                    offsets.append(dataset.get_offset() or 0)  # an empty dataset has none
                with durable(self._offsets(part)) as notes:
                    notes.write(np.array(offsets, "<i8").tobytes())

    def write(self, part: Part, arrays: Arrays) -> None:
        offsets = np.fromfile(self._offsets(part), "<i8")
        with durable(self.path, "r+b") as file:
            for i, array in arrays:
                file.seek(offsets[i])
                file.write(array.data)

    def finish(self, parts: int) -> None:
        """Nothing is left to add."""

    def _offsets(self, part: Part) -> Path:
        return self.folder / f"{part.number}.offsets"


def _store_tokens(file: h5py.File, dataset: h5d.DatasetID, entry: Entry) -> None:
    """They are joined by spaces. Where that hides their ends, their lengths are stored too."""
    text = " ".join(entry.tokens)
    notes = {"tokens": np.array(text, _TEXT), **entry.notes()}
    if "" in entry.tokens or text.count(" ") > max(0, len(entry.tokens) - 1):
        notes["token_lengths"] = np.array(list(map(len, entry.tokens)), "<i8")
        file.attrs.modify("format_version", max(3, file.attrs["format_version"]))
    for name, array in notes.items():
        if array.dtype.kind == "U":
            array = array.astype(_TEXT)
        stored, in_memory = _TEXT_TYPES if array.dtype == object else _NUMBER_TYPES
        h5a.create(dataset, name.encode(), stored, _space(array.shape)).write(array, in_memory)


@lru_cache(maxsize=1024)
def _space(shape: tuple[int, ...]) -> h5s.SpaceID:
    return h5s.create_simple(shape)


def tokens_of(dataset: h5py.Dataset) -> list[str] | None:
    """Before version 3, a token with a space comes back as several."""
    text, lengths = dataset.attrs.get("tokens"), dataset.attrs.get("token_lengths")
    if lengths is None:
        return None if text is None else [token for token in text.split(" ") if token]
    starts = accumulate(lengths + 1, initial=0)
    return [text[start : start + length] for start, length in zip(starts, lengths, strict=False)]


def _limit_cache(file: h5py.File) -> None:
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
