"""A table's header, and the texts, labels and keys in its chosen columns."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..files.lines import Lines, bad_line, name_of
from .columns import Columns, listed, plain, position
from .records import Record
from .rows import QUOTES_ADVICE, Rows, rows_of

_TEXT, _PAIR, _LABEL, _KEY = "--text-column", "--pair-column", "--label-column", "--key-column"
_USUAL_NAMES = {"text", "label"}  # which show that the first row is a header
_MAX_TITLE_ROWS = 20


def read_table(path: Path, lines: Lines, is_csv: bool, wanted: Columns) -> Iterator[Record]:
    label = (wanted.label or "label") if wanted.labelled else None
    given = {_TEXT: wanted.text or "text", _PAIR: wanted.pair, _LABEL: label, _KEY: wanted.key}
    chosen = {flag: column for flag, column in given.items() if column}
    named = {plain(column) for column in chosen.values() if not column.isdecimal()}
    rows = rows_of(path, lines, is_csv, named | _USUAL_NAMES)
    if not (first := next(rows, None)):
        return
    names = list(map(plain, first[1]))
    has_header = bool(named or _USUAL_NAMES.intersection(names))
    if not has_header:
        names, rows = [""] * len(names), chain([first], rows)
    places = _places(path, first[0], names, chosen)
    if not has_header and len(first[1][places[_TEXT]].split()) == 1:
        warnings.warn(
            f"{name_of(path)}, line {first[0]}, is being read as a row. If it is a header, give "
            "--text-column the column's name in place of its number.",
            stacklevel=2,
        )
    if re.search(r"\tlabel\d\tgold_label$", "\t".join(names)):
        rows = _with_gold_label_last(rows, len(names))
    # One cell alone may be the header's word by chance, so a repeated header must match in more.
    compared = list(places.values()) if len(places) > 1 else range(len(names))
    for count, (number, fields) in enumerate(rows):
        if not has_header and count < _MAX_TITLE_ROWS and "text" in map(plain, fields):
            raise bad_line(path, number, "is a header. Remove the title above it.")
        if any(map(str.strip, fields[len(names) :])):
            advice = f" {QUOTES_ADVICE}" if not is_csv and '"' in "".join(fields) else ""
            problem = f"has more fields than the first row's {len(names)}.{advice}"
            raise bad_line(path, number, problem)
        fields += [""] * (len(names) - len(fields))
        if has_header and len(names) > 1 and all(plain(fields[i]) == names[i] for i in compared):
            raise bad_line(path, number, "repeats the header. Remove it.")
        key = fields[places[_KEY]].strip() if wanted.key else str(count)
        labels = [fields[places[_LABEL]]] if wanted.labelled else None
        pair = Record("", [], lines=[number], text=fields[places[_PAIR]]) if wanted.pair else None
        yield Record(key, [], labels, [number], fields[places[_TEXT]], pair=pair)


def header_of(path: Path, lines: Lines, is_csv: bool, expected: set[str]) -> list[str]:
    return [plain(name) for name in next(rows_of(path, lines, is_csv, expected), (0, []))[1]]


def _places(path: Path, line: int, names: list[str], chosen: dict[str, str]) -> dict[str, int]:
    """Where each flag's column stands, from 0."""
    for flag, column in chosen.items():
        if not column.isdecimal() and names.count(plain(column)) != 1:
            raise bad_line(
                path,
                line,
                f"must name the column {column!r} once, but has {listed(names)}. Remove any title "
                f"above the header, or give {flag} a name, or a number if there is no header. "
                "If the file is no table, say what it is with --input-format.",
            )
    places = {flag: position(path, column, flag, names) for flag, column in chosen.items()}
    if _PAIR in places and places[_PAIR] in (places[_TEXT], places.get(_LABEL)):
        raise ValueError(f"--pair-column is the text's or the label's column in {name_of(path)}.")
    return places


def _with_gold_label_last(rows: Rows, width: int) -> Rows:
    """GLUE's SNLI and MNLI have a field for each annotator of a row, and then the gold label."""
    for number, fields in rows:
        while len(fields) > width and not fields[-1].strip():
            fields.pop()
        *before, gold = fields
        is_ragged = len(fields) != width and gold in before  # an annotator chose the gold label
        yield number, [*(before + [""] * width)[: width - 1], gold] if is_ragged else fields
