"""Reads back what `embed` wrote, a record at a time."""

from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..checkpoints.folders import refuse_lfs_pointer
from ..text.targets import Targets
from .hdf5 import tokens_of
from .outputs import writer_for
from .writer import FORMAT_VERSION, Description

_ROWS_AT_ONCE = 1024


class Stored(NamedTuple):
    key: str
    vectors: np.ndarray
    tokens: list[str] | None = None
    places: list[int] | None = None  # of the tokens that have vectors, unless all do
    targets: list[str] | None = None  # the word or lemma of each vector, from format 4


def is_stored(path: Path) -> bool:
    return path.suffix.lower() in (".hdf5", ".h5", ".npz", ".parquet")


def description_of(path: Path) -> Description:
    kind = writer_for(path)
    path.stat()
    try:
        description = kind.read_description(path)
    except (OSError, ValueError):
        description = {}
    if "input_sha256" not in description:
        refuse_lfs_pointer(path)
        raise ValueError(f"{path} is not a finished output of `flash-elmo embed`.")
    if description["format_version"] > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer flash-elmo. Upgrade to read it.")
    return description


def read_stored(path: Path, description: Description) -> Iterator[Stored]:
    if path.suffix.lower() == ".parquet":
        from .parquet import read_rows

        yield from (
            Stored(x.key, values, x.tokens, x.places, x.targets) for x, values in read_rows(path)
        )
    elif path.suffix.lower() == ".npz":
        with np.load(path) as file:
            yield from _matrix(dict(file)) if description.get("matrix") else _members(file)
    else:
        with h5py.File(path, locking=False) as file:
            yield from _matrix(file) if description.get("matrix") else _datasets(file, description)


def _datasets(file: h5py.File, description: Description) -> Iterator[Stored]:
    words = Targets(description.get("words", "").split())
    for key, dataset in file.items():
        tokens, places, targets = tokens_of(dataset), None, None
        if "targets" in description:
            places, targets = (dataset.attrs[name].tolist() for name in ("places", "targets"))
        elif tokens and words.names:
            # Before version 3, the stored places are wrong for tokens that come back in pieces.
            places = [use.place for use in words.uses_among(tokens)]
        yield Stored(key, dataset[()], tokens, places, targets)


def _members(file: Any) -> Iterator[Stored]:
    names = set(file.files)
    for key in (name for name in file.files if "/" not in name):
        notes = (f"{key}/tokens", f"{key}/places", f"{key}/targets")
        yield Stored(
            key, file[f"{key}.npy"], *(file[x].tolist() if x in names else None for x in notes)
        )


def _matrix(file: Any) -> Iterator[Stored]:
    def texts(name: str, some: slice) -> list[str]:
        return [x.decode() if isinstance(x, bytes) else str(x) for x in file[name][some]]

    for start in range(0, len(file["keys"]), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        keys, rows = texts("keys", some), file["vectors"][some]
        if "tokens" not in file:
            yield from map(Stored, keys, rows)
            continue
        targets = [[x] for x in texts("targets", some)] if "targets" in file else repeat(None)
        for key, row, word, target in zip(keys, rows, texts("tokens", some), targets, strict=False):
            yield Stored(key, row[..., None, :], [word], None, target)
