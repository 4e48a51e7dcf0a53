"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from pathlib import Path

from ..files.lines import Lines, bad_line, check_length
from .columns import Columns, position
from .records import Record

NAMES = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_LEMMA, _UPOS = NAMES.index("lemma"), NAMES.index("upos")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # the id of a multiword token or of an empty node


def read_conllu(path: Path, lines: Lines, wanted: Columns) -> Iterator[Record]:
    """Token i is the word whose ID is i + 1."""
    word = position(path, wanted.text or "form", "--text-column", NAMES)
    tag = position(path, wanted.label or "upos", "--label-column", NAMES)
    for count, (words, notes) in enumerate(_sentences(path, lines)):
        for number, row in words if wanted.labelled else ():
            if not row[tag] or (row[tag] == "_" and NAMES[tag] not in ("feats", "misc")):
                problem = f"has no {NAMES[tag].upper()} tag. --label-column chooses another column."
                raise bad_line(path, number, problem)
        numbers, rows = [number for number, _ in words], [row for _, row in words]
        tags = [row[tag] for row in rows] if wanted.labelled else None
        yield Record(
            str(count),
            [row[word] for row in rows],
            tags,
            numbers,
            rows=rows,
            notes=notes,
            lemmas=[row[_LEMMA] for row in rows],
            parts_of_speech=[row[_UPOS] for row in rows],
        )


def _sentences(
    path: Path, lines: Lines
) -> Iterator[tuple[list[tuple[int, list[str]]], list[tuple[int, str]]]]:
    """Each sentence's words as columns, and its other lines, all with their numbers."""
    words: list[tuple[int, list[str]]] = []
    notes: list[tuple[int, str]] = []
    for number, line in lines:
        if not line:
            if words:
                yield words, notes
                words, notes = [], []
            continue
        columns = [column.strip(" ") for column in line.split("\t")]
        if not line.startswith("#") and len(columns) != len(NAMES):
            raise bad_line(
                path, number, f"is not CoNLL-U, which has {len(NAMES)} columns with tabs between."
            )
        if line.startswith("#") or _NOT_A_WORD.fullmatch(columns[0]):
            notes.append((number, line))
            continue
        if columns[0] != str(len(words) + 1):
            raise bad_line(
                path,
                number,
                f"has the ID {columns[0]!r} where {len(words) + 1} belongs. "
                "Number each sentence's words from 1, and put a blank line after it.",
            )
        words.append((number, columns))
        check_length(words, path, number)
    if words:
        yield words, notes
