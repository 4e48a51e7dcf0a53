"""The cells of CSV and TSV, as corpora have them and as spreadsheets save them."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, dropwhile, pairwise
from pathlib import Path
from typing import NamedTuple

from ..files.lines import MAX_LINE_CHARACTERS, Lines, bad_line, name_of, peek
from .columns import plain

Rows = Iterator[tuple[int, list[str]]]

QUOTES_ADVICE = "If a spreadsheet put the quotes there, add --input-format csv, which removes them."
_SAMPLE_LINES = 1000  # from a TSV file's first quote, which show whether its quotes are text
_OPEN_CELL = re.compile(r'"[^"]*(?:""[^"]*)*')
_QUOTED = re.compile(_OPEN_CELL.pattern + '"')
_WHOLE_CELLS = re.compile(rf'(?:(?:{_QUOTED.pattern}|[^"\t\n]*)[\t\n])*')
_QUOTED_NAME = re.compile(r'(^|\t)"\w[\w .-]*"(\t|$)')
_IN_CELL = re.compile(r'(?:[^"\t]|"")*')
_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys
_NO_DELIMITER = "\ud800"  # which no line of text can hold


def rows_of(path: Path, lines: Lines, is_csv: bool, names: set[str]) -> Rows:
    """Each row that is not empty, with its first line's number. A header would have `names`."""
    lines = dropwhile(lambda x: not x[1].strip(), lines)
    if not (first := next(lines, None)):
        return
    if declared := _SEPARATOR.fullmatch(first[1]):
        rows = _csv_rows(path, lines, first[0] + 1, declared[1])
    elif is_csv or _is_csv_header(first[1], names):
        sample, lines = peek(chain([first], lines))
        rows = _csv_rows(path, lines, first[0], _delimiter(path, sample, names))
    else:
        rows = _tsv_rows(path, chain([first], lines), first[1])
    is_one_column = False
    for number, fields in rows:
        if any(map(str.strip, fields)):
            is_one_column = len(fields) == 1 and (is_one_column or number == first[0])
            yield number, fields
        elif is_csv and is_one_column and fields == [""]:  # pandas writes an empty text as ""
            yield number, fields


def _is_csv_header(line: str, names: set[str]) -> bool:
    """Whether a file that is called TSV was saved with commas or semicolons."""
    fields = re.split("[,;]", line)
    return "\t" not in line and len(fields) > 1 and not names.isdisjoint(map(plain, fields))


class _Fit(NamedTuple):
    """How well a delimiter suits a CSV file, with the weightiest sign first."""

    finds_names: bool = False
    has_even_columns: bool = False  # two or more, in each of the first rows
    removes_quotes: bool = False
    is_unspaced: bool = False  # a comma or a semicolon in prose has a space after it
    divides: bool = False


def _delimiter(path: Path, sample: list[tuple[int, str]], names: set[str]) -> str:
    """The delimiter with which `csv.reader` makes most sense of the first row."""

    def fit(delimiter: str) -> _Fit:
        rows = []
        with suppress(ValueError):  # the delimiter is wrong, or the sample ends inside a cell
            for _, fields in _csv_rows(path, iter(sample), 0, delimiter, trim=False):
                rows += [fields] if any(map(str.strip, fields)) else []
        if not rows:
            return _Fit()
        first = rows[0]
        # In tokenised text, a comma or a semicolon has a space on both sides.
        is_no_token = any(a[-1:] + b[:1] != "  " for a, b in pairwise(first))
        return _Fit(
            not names.isdisjoint(map(plain, first)),
            is_no_token and all(len(row) == len(first) for row in rows),
            '"' not in "".join(first),
            not any(field.startswith(" ") for field in first[1:]),
            len(first) > 1,
        )

    # Excel saves semicolons in much of Europe. Of equally good ones, `max` takes the first.
    fits = {x: fit(x) for x in ("\t,;" if ".tsv" in path.name.lower() else ",;\t")}
    delimiter, best = max(fits.items(), key=lambda item: item[1])
    if best.finds_names and not best.divides:  # the header has one column, so the rows have too
        return _NO_DELIMITER
    if best.divides and len(tied := [x for x in fits if fits[x] == best]) > 1:
        raise bad_line(
            path,
            sample[0][0],
            f"can be divided at {tied[0]!r} or at {tied[1]!r}. "
            f"Add a header, or a first line such as sep={tied[0]} that says which.",
        )
    if best.divides and best.removes_quotes and not (best.finds_names or best.is_unspaced):
        raise bad_line(
            path,
            sample[0][0],
            f"has a space after {delimiter!r}, so that may be part of a text. Add a header, or a "
            f"first line sep={delimiter} if it does divide the columns.",
        )
    return delimiter


def _csv_rows(path: Path, lines: Lines, first: int, delimiter: str, trim: bool = True) -> Rows:
    number, size = first, 0

    def bounded() -> Iterator[str]:
        nonlocal size
        for _, line in lines:
            size += len(line)
            if size > MAX_LINE_CHARACTERS + 1:
                raise bad_line(
                    path,
                    number,
                    f"starts a row of over {MAX_LINE_CHARACTERS:,} characters. "
                    "Cut it into shorter ones, or close the quote that it opens.",
                )
            # The whole process shares this limit, so raise it only when a row needs that.
            if size > csv.field_size_limit():
                csv.field_size_limit(MAX_LINE_CHARACTERS + 1)
            yield line

    rows = csv.reader(bounded(), delimiter=delimiter, skipinitialspace=trim, strict=True)
    try:
        for fields in rows:
            yield number, fields
            number, size = first + rows.line_num, 0
    except csv.Error as error:
        raise bad_line(path, number, f"is not valid CSV ({error}). Check its quotes.") from None


def _tsv_rows(path: Path, lines: Lines, header: str) -> Rows:
    """Read quotes as text, as most corpora mean them, unless only a spreadsheet would add them."""
    for number, line in lines:
        if '"' in line:
            break
        yield number, line.rstrip("\n").split("\t")
    else:
        return
    first, lines = peek(chain([(number, line)], lines), _SAMPLE_LINES)
    sample = [line for _, line in first]
    cells = _quoted_cells(sample)
    is_uneven = any(x.count("\t") != header.count("\t") for x in sample if '"' in x)
    if any('"' in x or (is_uneven and ("\t" in x or "\n" in x)) for x in cells):
        yield from _csv_rows(path, lines, number, "\t", trim=False)
        return
    # In tokenised text, a quote has a space on its inner side.
    if any(x and x[0] + x[-1] != "  " for x in cells) and not _QUOTED_NAME.search(header):
        warnings.warn(
            f"The quotes in {name_of(path)}, from line {number}, are being read as text. "
            + QUOTES_ADVICE,
            stacklevel=2,
        )
    yield from _corpus_rows(lines, header)


def _quoted_cells(sample: list[str]) -> list[str]:
    """The quoted cells' contents, or none if any quote stands where no spreadsheet puts one."""
    text = "".join(sample).rstrip("\n") + "\n"
    end = whole.end() if (whole := _WHOLE_CELLS.match(text)) else 0
    is_cut_short = len(sample) == _SAMPLE_LINES and _OPEN_CELL.fullmatch(text, end)
    if end < len(text) and not is_cut_short:
        return []
    return [cell[1:-1] for cell in _QUOTED.findall(text, 0, end)]


def _corpus_rows(lines: Lines, header: str) -> Rows:
    """Cut at tabs. A cell loses its quotes only if it holds a line break or a doubled quote.

    Where the header's names are quoted, every cell loses them.
    """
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
