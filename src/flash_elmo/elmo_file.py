"""The text that `allennlp elmo` reads, and the HDF5 file that it writes."""

import io
import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from .formats.text import MAX_LINE_CHARACTERS

INDEX = "sentence_to_index"
FORMAT_VERSION = 1
LAYERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "all": lambda vectors: vectors,
    "top": lambda vectors: vectors[-1],
    "average": lambda vectors: vectors.mean(axis=0),
}
BOM = "\ufeff"


def read_lines(file: IO[str]) -> list[str]:
    """The stripped lines. Their inner white space stays, because it is part of their keys."""
    name = getattr(file, "name", None)
    name = name if isinstance(name, str) else "The input"
    if isinstance(file, str | Path | io.RawIOBase | io.BufferedIOBase):
        raise TypeError('input_file must be open for text, as by open(path, encoding="utf-8").')
    lines = []
    try:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 2), ""), 1):
            if "\0" in line:
                raise ValueError(f"{name}, line {number}, is not UTF-8 text. Save it as UTF-8.")
            if len(line.rstrip("\r\n")) > MAX_LINE_CHARACTERS:
                raise ValueError(
                    f"{name}, line {number}, is longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one sentence on each line."
                )
            lines.append((line.removeprefix(BOM) if number == 1 else line).strip())
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not {error.encoding} text. Save it as UTF-8.") from None
    if blank := [number for number, line in enumerate(lines, 1) if not line]:
        more = f", and {len(blank) - 1} more" if len(blank) > 1 else ""
        raise ValueError(
            f"{name}, line {blank[0]}, is blank{more}. Remove the blank lines, "
            "or use `flash-elmo embed`, which gives each an empty entry."
        )
    return lines


def keys_of(lines: list[str], use_sentence_keys: bool) -> list[str]:
    """Each line's dataset name. Sentences are tried as names first, so that no long job fails."""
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


def require_other(output: Path, *inputs: object) -> None:
    """The output is replaced without asking, so it must not be one of the files that are read."""
    for name in inputs:
        known = isinstance(name, str | Path) and os.path.exists(name) and output.exists()
        if known and output.samefile(str(name)):
            raise ValueError(f"{output} is an input too. Give another name for the output.")


def write(
    path: Path,
    entries: Iterable[tuple[str, np.ndarray]],
    index: Mapping[str, str] | None,
    attributes: Mapping[str, object],
) -> None:
    with h5py.File(path, "w") as out:
        out.attrs.update(format_version=FORMAT_VERSION, **attributes)
        for key, vectors in entries:
            out.create_dataset(key, data=vectors)
        if index is not None:
            out.create_dataset(INDEX, data=[json.dumps(index)], dtype=h5py.string_dtype())
