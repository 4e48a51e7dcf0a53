"""CoNLL-U, the format of Universal Dependencies."""

import re
from collections.abc import Iterator
from pathlib import Path

from .lines import bad_line, check_length, read_lines

_COLUMNS = 10
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # the id of a multiword token or of an empty node


def read_conllu(path: Path) -> Iterator[list[str]]:
    """The FORM of each sentence's words, so that token i is the word whose ID is i + 1."""
    return ([columns[1] for _, columns in rows] for rows in read_rows(path))


def read_rows(path: Path) -> Iterator[list[tuple[int, list[str]]]]:
    """Each sentence's words, each as its line's number and its columns."""
    words: list[tuple[int, list[str]]] = []
    for number, line in read_lines(path):
        if not line and words:
            yield words
            words = []
        if not line or line.startswith("#"):
            continue
        columns = [column.strip(" ") for column in line.split("\t")]
        if len(columns) != _COLUMNS:
            raise bad_line(
                path, number, f"is not CoNLL-U, which has {_COLUMNS} columns with tabs between."
            )
        word_id = columns[0]
        if _NOT_A_WORD.fullmatch(word_id):
            continue
        if word_id != str(len(words) + 1):
            raise bad_line(
                path,
                number,
                f"has the ID {word_id!r} where {len(words) + 1} belongs. "
                "Number each sentence's words from 1, and put a blank line after it.",
            )
        words.append((number, columns))
        check_length(words, path, number)
    if words:
        yield words
