"""CSV and TSV, as corpora have them and as spreadsheets save them."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Iterator
from itertools import chain, dropwhile
from pathlib import Path

from .columns import Columns, listed, plain, position
from .lines import MAX_LINE_CHARACTERS, Lines, Record, bad_line, name_of

Rows = Iterator[tuple[int, list[str]]]

_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_QUOTED_NAME = re.compile(r'(^|\t)"\w[\w .-]*"(\t|$)')
_IN_CELL = re.compile(r'(?:[^"\t]|"")*')
_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys


def read_table(path: Path, lines: Lines, is_csv: bool, wanted: Columns) -> Iterator[Record]:
    rows = _rows(path, lines, is_csv)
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
            raise bad_line(path, number, f"has more fields than the first row's {len(names)}.")
        text, *labels = cells = [fields[i] if i < len(fields) else "" for i in places]
        pair = Record("", [], lines=[number], text=labels.pop(0)) if wanted.pair else None
        # One cell alone may be the header's word by chance.
        if has_header and len(names) > 1 and plain(text) == names[places[0]]:
            row, header = (cells, [names[i] for i in places]) if labels else (fields, names)
            if list(map(plain, row)) == header:
                raise bad_line(path, number, "repeats the header. Remove it.")
        yield Record(str(count), [], labels or None, [number], text, pair=pair)


def header_of(path: Path, lines: Lines, is_csv: bool) -> list[str]:
    return [plain(name) for name in next(_rows(path, lines, is_csv), (0, []))[1]]


def _rows(path: Path, lines: Lines, is_csv: bool) -> Rows:
    """Each row that is not empty, with the number of its first line."""
    lines = dropwhile(lambda x: not x[1].strip(), lines)
    if not (first := next(lines, None)):
        return
    if told := _SEPARATOR.fullmatch(first[1]):
        rows = _csv_rows(path, lines, first[0] + 1, told[1])
    elif is_csv:  # Excel saves semicolons in much of Europe
        rows = _csv_rows(path, chain([first], lines), first[0], max(",;\t", key=first[1].count))
    else:
        rows = _tsv_rows(chain([first], lines), first[1])
    is_one_column = False
    for number, fields in rows:
        if any(map(str.strip, fields)):
            is_one_column = len(fields) == 1 and (is_one_column or number == first[0])
            yield number, fields
        elif is_csv and is_one_column and fields == [""]:  # pandas writes an empty text as ""
            yield number, fields


def _csv_rows(path: Path, lines: Lines, first: int, delimiter: str) -> Rows:
    rows = csv.reader(
        (line for _, line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = first
    try:
        for fields in rows:
            yield number, fields
            number = first + rows.line_num
    except csv.Error as error:
        raise bad_line(path, number, f"is not valid CSV ({error}). Check its quotes.") from None


def _tsv_rows(lines: Lines, header: str) -> Rows:
    """Quotes are text, as in most corpora, unless they can only be a spreadsheet's."""
    quotes_all, ahead = bool(_QUOTED_NAME.search(header)), deque[tuple[int, str]]()
    while row := ahead.popleft() if ahead else next(lines, None):
        number, line = row
        # In a single column, nothing tells a cell's second line from the next row.
        while (quotes_all or "\t" in header) and (rest := _rest_of_cell(line, ahead, lines)):
            line += rest
        yield (
            number,
            [
                x[1:-1].replace('""', '"')
                if _QUOTED.fullmatch(x) and (quotes_all or '""' in x or "\n" in x)
                else x
                for x in line.rstrip("\n").split("\t")
            ],
        )


def _rest_of_cell(line: str, ahead: deque[tuple[int, str]], lines: Lines) -> str:
    """The lines that finish a quoted cell which this one leaves open. Others stay in `ahead`."""
    last = line.rpartition("\t")[2]
    if ahead or not (last.startswith('"') and _IN_CELL.fullmatch(last, 1)):
        return ""
    size = len(line)
    for number, more in lines:
        ahead.append((number, more))
        size += len(more)
        after = _IN_CELL.sub("", more, count=1)
        if after[:2] in ('"', '"\t', '"\n'):
            return "".join(ahead.popleft()[1] for _ in range(len(ahead)))
        if after or size > MAX_LINE_CHARACTERS:
            break
    return ""
