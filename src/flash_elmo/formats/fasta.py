"""FASTA, with one token for each residue and ids cut as seqvec cuts them."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..files.lines import Lines, Record, bad_line, check_length, name_of

_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.\-\s]")
_MAX_ID_CHARACTERS = 10_000  # at four bytes each, a zip member's name still fits
_OTHER_ID = "Choose another part of the header with --id and --split-char."


def read_fasta(path: Path, lines: Lines, split_char: str, field: int | None) -> Iterator[Record]:
    is_chosen = field is not None
    with _first_lines() as first_line:
        for number, header, residues in entries(path, lines):
            key = _id(header, split_char, field)
            if not key:
                raise bad_line(path, number, f"has no id in the header {header!r}. {_OTHER_ID}")
            if len(key) > _MAX_ID_CHARACTERS:
                raise bad_line(
                    path,
                    number,
                    f"has an id of over {_MAX_ID_CHARACTERS:,} characters. {_OTHER_ID}",
                )
            if (first := first_line(key, number)) != number:
                raise bad_line(path, number, f"repeats the id {key!r} of line {first}. {_OTHER_ID}")
            if not is_chosen and " " in key:
                is_chosen = True
                warnings.warn(
                    f"{name_of(path)}, line {number}, gets the id {key[:60]!r}, which is the "
                    "header's second field. For its first word, add --split-char ' ' --id 0.",
                    stacklevel=2,
                )
            yield Record(key, residues, lines=[number])


def entries(path: Path, lines: Lines) -> Iterator[tuple[int, str, list[str]]]:
    """The line of each header, its text, and its residues."""
    header: tuple[int, str] | None = None
    residues: list[str] = []
    for number, line in lines:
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


@contextmanager
def _first_lines() -> Iterator[Callable[[str, int], int]]:
    """Says where an id was first seen. They are kept in a file, so that memory does not grow."""
    import sqlite3

    def first_line(key: str, number: int) -> int:
        try:
            seen.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", [key, number])
            return seen.execute("SELECT line FROM ids WHERE id = ?", [key]).fetchone()[0]
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Cannot keep the FASTA ids in the temporary folder: {error}. "
                "Free some room there, or set TMPDIR to another folder."
            ) from None

    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER)")
        yield first_line


def _id(header: str, split_char: str, field: int | None) -> str | None:
    if field == -1:
        return header
    if field is None and split_char not in header:
        return next(iter(header.split()), None)
    fields = dict(enumerate(header.split(split_char)))
    return fields.get(1 if field is None else field)
