"""The record, which every reader gives."""

from collections.abc import Sequence
from typing import NamedTuple


class Record(NamedTuple):
    """A sentence or a protein, and the name of its vectors in the output."""

    key: str
    tokens: list[str]
    labels: list[str] | None = None  # one for each of `rows`, or else one for the whole record
    lines: Sequence[int] = ()  # the line of each of `rows`, or else the record's first line
    text: str | None = None  # what the tokens were cut from
    offsets: list[tuple[int, int]] | None = None  # of each token in `text`
    start: int = 0  # of `text` in a text file
    rows: list[list[str]] | None = None  # each token's columns, where tokens are listed one by one
    notes: Sequence[tuple[int, str]] = ()  # a CoNLL sentence's other lines, such as comments
    pair: "Record | None" = None  # the second text of its row, from --pair-column
    lemmas: list[str] | None = None  # of each token, in CoNLL-U
    parts_of_speech: list[str] | None = None  # each token's UPOS, in CoNLL-U
