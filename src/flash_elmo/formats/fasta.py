"""FASTA, with one token for each residue and ids cut as seqvec cuts them."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from .lines import Record, bad_line, check_length, read_lines

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.\-\s]")
_MAX_ID_CHARACTERS = 10_000  # at four bytes each, a zip member's name still fits
_OTHER_ID = "Choose another part of the header with --id and --split-char."


def read_fasta(path: Path, split_char: str = "|", field: int | None = None) -> Iterator[Record]:
    # The ids are kept in a temporary file, so that memory does not grow with their number.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER)")
        for number, header, residues in _entries(path):
            key = _id(header, split_char, field)
            if not key:
                raise bad_line(path, number, f"has no id in the header {header!r}. {_OTHER_ID}")
            if len(key) > _MAX_ID_CHARACTERS:
                raise bad_line(
                    path,
                    number,
                    f"has an id of over {_MAX_ID_CHARACTERS:,} characters. {_OTHER_ID}",
                )
            if first := seen.execute("SELECT line FROM ids WHERE id = ?", [key]).fetchone():
                raise bad_line(
                    path, number, f"repeats the id {key!r} of line {first[0]}. {_OTHER_ID}"
                )
            seen.execute("INSERT INTO ids VALUES (?, ?)", [key, number])
            yield Record(key, residues)


def _entries(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """The line of each header, its text, and its residues."""
    header: tuple[int, str] | None = None
    residues: list[str] = []
    for number, line in read_lines(path):
        if line.startswith(">"):
            if header:
                yield *header, residues
            header, residues = (number, line.replace(">", "").strip()), []
        elif line and not line.startswith((";", "#")):
            if not header:
                raise bad_line(path, number, "comes before any FASTA header, which starts with >.")
            if wrong := _NOT_A_RESIDUE.search(line):
                raise bad_line(path, number, f"has {wrong[0]!r}, which is not a residue.")
            residues += "".join(line.split()).upper()
            check_length(residues, path, number)
    if header:
        yield *header, residues


def _id(header: str, split_char: str, field: int | None) -> str | None:
    if field == -1:
        return header
    if field is None and split_char not in header:
        return next(iter(header.split()), None)
    fields = dict(enumerate(header.split(split_char)))
    return fields.get(1 if field is None else field)
