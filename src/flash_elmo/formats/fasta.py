"""FASTA, with one token for each residue and ids cut as seqvec cuts them."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..files.lines import Lines, bad_line, check_length, name_of
from .records import Record

OTHER_ID = "Choose another part of the header with --id and --split-char."
_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.\-\s]")
_GAP = re.compile(r"[-.]")


def residues_of(text: str, drop_gaps: bool = False, keep_gaps: bool = False) -> list[str]:
    """An upper-case token for each letter. An error's message lacks its subject, such as a line."""
    if wrong := _NOT_A_RESIDUE.search(text):
        raise ValueError(f"has {wrong[0]!r}, which is not a residue.")
    if drop_gaps:
        text = _GAP.sub("", text)
    elif not keep_gaps and (gap := _GAP.search(text)):
        raise ValueError(
            f"has {gap[0]!r}, which is a gap in an alignment and not a residue. "
            "Remove the gaps, or add --drop-gaps."
        )
    return list("".join(text.split()).upper())


def entries(
    path: Path, lines: Lines, cut: Callable[[str], Iterable[str]] = residues_of
) -> Iterator[tuple[int, str, list[str]]]:
    """The line of each header, its text, and what `cut` makes of the lines under it."""
    header: tuple[int, str] | None = None
    letters: list[str] = []
    for number, line in lines:
        if line.startswith(">"):
            if header:
                yield *header, letters
            header, letters = (number, line.replace(">", "").strip()), []
        elif line and not line.startswith((";", "#")):
            if not header:
                raise bad_line(path, number, "comes before any FASTA header, which starts with >.")
            try:
                letters += cut(line)
            except ValueError as error:
                raise bad_line(path, number, str(error)) from None
            check_length(letters, path, number)
    if header:
        yield *header, letters


def with_ids(
    path: Path, found: Iterable[tuple[int, str, list[str]]], split_char: str, field: int | None
) -> Iterator[Record]:
    """The records that `entries` found, each keyed by a part of its header."""
    is_chosen = field is not None
    for number, header, residues in found:
        key = id_in(header, split_char, field)
        if key is None:
            raise bad_line(path, number, f"has no id in the header {header!r}. {OTHER_ID}")
        if not is_chosen and " " in key:
            is_chosen = True
            warnings.warn(
                f"{name_of(path)}, line {number}, gets the id {key[:60]!r}, which is the "
                "header's second field. For its first word, add --split-char ' ' --id 0.",
                stacklevel=2,
            )
        yield Record(key, residues, lines=[number])


def id_in(header: str, split_char: str, field: int | None) -> str | None:
    if field == -1:
        return header
    if field is None and split_char not in header:
        return next(iter(header.split()), None)
    fields = dict(enumerate(header.split(split_char)))
    return fields.get(1 if field is None else field)
