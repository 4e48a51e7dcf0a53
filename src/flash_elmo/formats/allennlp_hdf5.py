"""The text that `allennlp elmo` reads, and the HDF5 file that it writes."""

import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5f, h5p

from ..files.lines import bad_line, check_length, read_lines
from ..layout import combined
from ..progress import Progress

INDEX = "sentence_to_index"
FORMAT_VERSION = 1
LAYERS = ("all", "top", "average")
BOM = "\ufeff"


class Contents:
    """What a file will hold. This is checked before any model runs, so that no long job fails."""

    def __init__(self, lines: list[str], layers: str, forget: bool, sentence_keys: bool) -> None:
        self.sentences = map(str.split, lines)
        self._layers, self._keys = layers, _keys_of(lines, sentence_keys)
        self._index = None if forget or sentence_keys else dict(zip(lines, self._keys, strict=True))

    def write(
        self, path: Path, vectors: Iterable[np.ndarray], about: dict[str, object], **progress: Any
    ) -> None:
        """`vectors` has each sentence's layers, and `about` says how they are made."""
        access = h5p.create(h5p.FILE_ACCESS)
        access.set_libver_bounds(h5f.LIBVER_EARLIEST, h5f.LIBVER_LATEST)  # old h5py can read it
        # A buffered write would meet a full disk in a destructor, where h5py cannot raise.
        access.set_sieve_buf_size(0)
        access.set_file_locking(
            False, True
        )  # the output is claimed, and the disk may have no locks
        with (
            h5py.File(h5f.create(os.fsencode(path), h5f.ACC_TRUNC, fapl=access)) as out,
            Progress(True, "sentences", len(self._keys), **progress) as bar,
        ):
            out.attrs.update(format_version=FORMAT_VERSION, **about, layers=self._layers)
            for key, layers in zip(bar.over(self._keys), vectors, strict=True):
                out.create_dataset(key, data=combined(layers, self._layers))
            if self._index is not None:
                out.create_dataset(INDEX, data=[json.dumps(self._index)], dtype=h5py.string_dtype())


def lines_at(path: Path) -> list[str]:
    """The stripped lines. Their inner white space stays, because it is part of their keys."""
    return _checked([line for _, line in read_lines(path)], path)


def lines_in(file: Iterable[str]) -> list[str]:
    """The same, from a file that the caller opened."""
    if isinstance(file, str | Path | io.RawIOBase | io.BufferedIOBase):
        raise TypeError('input_file must be open for text, as by open(path, encoding="utf-8").')
    return _checked([line.removeprefix(BOM).strip() for line in file], Path("input_file"))


def source_of(file: Any) -> list[Path | int]:
    """The descriptor of a file that the caller opened, or else its name, or else nothing."""
    try:
        return [file.fileno()]
    except (AttributeError, OSError, ValueError):
        return [Path(name)] if isinstance(name := getattr(file, "name", None), str) else []


def _checked(lines: list[str], path: Path) -> list[str]:
    for number, line in enumerate(lines, 1):
        if not line:
            raise bad_line(
                path,
                number,
                f"is blank ({lines.count('')} in all). Remove the blank lines, "
                "or use `flash-elmo embed`, which gives each an empty entry.",
            )
        check_length(line.split(), path, number)
    return lines


def _keys_of(lines: list[str], use_sentence_keys: bool) -> list[str]:
    """Each line's dataset name. Sentences are tried as names in a file in memory."""
    if not use_sentence_keys:
        return [str(i) for i in range(len(lines))]
    way_out = "Leave out --use-sentence-keys, and each line is keyed by its number."
    seen: dict[str, int] = {}
    with h5py.File(io.BytesIO(), "w") as trial:
        for number, line in enumerate(lines, 1):
            if seen.setdefault(line, number) != number:
                raise ValueError(f"Line {number} repeats line {seen[line]}. {way_out}")
            try:
                usable = trial.create_dataset(line, (0,), "float32") == trial[line]
            except (KeyError, OSError, RuntimeError, TypeError, ValueError):
                usable = False
            if not usable:
                raise ValueError(
                    f"Line {number}, {line[:60]!r}, cannot be a key: HDF5 reads keys as paths, "
                    f"and this one is invalid or runs into an earlier line's. {way_out}"
                )
    return lines
