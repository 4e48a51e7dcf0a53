"""A table's header, and the texts and labels in its chosen columns."""

import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..files.lines import Lines, Record, bad_line, name_of
from .columns import Columns, listed, plain, position
from .rows import QUOTES_ADVICE, rows_of


def read_table(path: Path, lines: Lines, is_csv: bool, wanted: Columns) -> Iterator[Record]:
    rows = rows_of(path, lines, is_csv)
    if not (first := next(rows, None)):
        return
    names = list(map(plain, first[1]))
    chosen = {"--text-column": wanted.text or "text"}
    chosen |= {"--pair-column": wanted.pair} if wanted.pair else {}
    chosen |= {"--label-column": wanted.label or "label"} if wanted.labelled else {}
    has_header = not all(map(str.isdecimal, chosen.values())) or bool({"text", "label"} & {*names})
    if not has_header:
        names, rows = [""] * len(names), chain([first], rows)
    for flag, column in chosen.items():
        if not column.isdecimal() and names.count(plain(column)) != 1:
            raise bad_line(
                path,
                first[0],
                f"must name the column {column!r} once, but has {listed(names)}. Remove any rows "
                f"above the header, or give {flag} a name, or a number if there is no header. "
                "For other separators or one token a line, choose an --input-format.",
            )
    places = [position(path, column, flag, names) for flag, column in chosen.items()]
    if wanted.pair and places.count(places[1]) > 1:
        raise ValueError(f"--pair-column is the text's or the label's column in {name_of(path)}.")
    if not has_header and len(first[1][places[0]].split()) == 1:
        warnings.warn(
            f"{name_of(path)}, line {first[0]}, is being read as a row. If it is a header, give "
            "--text-column the column's name in place of its number.",
            stacklevel=2,
        )
    for count, (number, fields) in enumerate(rows):
        if any(map(str.strip, fields[len(names) :])):
            advice = f" {QUOTES_ADVICE}" if not is_csv and '"' in "".join(fields) else ""
            problem = f"has more fields than the first row's {len(names)}.{advice}"
            raise bad_line(path, number, problem)
        text, *labels = cells = [fields[i] if i < len(fields) else "" for i in places]
        pair = Record("", [], lines=[number], text=labels.pop(0)) if wanted.pair else None
        # One cell alone may be the header's word by chance.
        if has_header and len(names) > 1 and plain(text) == names[places[0]]:
            row, header = (cells, [names[i] for i in places]) if labels else (fields, names)
            if list(map(plain, row)) == header:
                raise bad_line(path, number, "repeats the header. Remove it.")
        yield Record(str(count), [], labels or None, [number], text, pair=pair)


def header_of(path: Path, lines: Lines, is_csv: bool) -> list[str]:
    return [plain(name) for name in next(rows_of(path, lines, is_csv), (0, []))[1]]
