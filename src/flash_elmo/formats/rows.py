"""The cells of CSV and TSV, as corpora have them and as spreadsheets save them."""

import csv
import re
import warnings
from collections import deque
from collections.abc import Iterator
from itertools import chain, dropwhile
from pathlib import Path

from ..files.lines import MAX_LINE_CHARACTERS, Lines, bad_line, name_of, peek

Rows = Iterator[tuple[int, list[str]]]

QUOTES_ADVICE = "If a spreadsheet put the quotes there, add --input-format csv, which removes them."
_SAMPLE_LINES = 1000  # that show whose a TSV file's quotes are, counted from its first quote
_OPEN_CELL = re.compile(r'"[^"]*(?:""[^"]*)*')
_QUOTED = re.compile(_OPEN_CELL.pattern + '"')
_WHOLE_CELLS = re.compile(rf'(?:(?:{_QUOTED.pattern}|[^"\t\n]*)[\t\n])*')
_QUOTED_NAME = re.compile(r'(^|\t)"\w[\w .-]*"(\t|$)')
_IN_CELL = re.compile(r'(?:[^"\t]|"")*')
_SEPARATOR = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)  # a first line that Excel obeys


def rows_of(path: Path, lines: Lines, is_csv: bool) -> Rows:
    """Each row that is not empty, with the number of its first line."""
    lines = dropwhile(lambda x: not x[1].strip(), lines)
    if not (first := next(lines, None)):
        return
    if told := _SEPARATOR.fullmatch(first[1]):
        rows = _csv_rows(path, lines, first[0] + 1, told[1])
    elif is_csv:  # Excel saves semicolons in much of Europe
        likeliest = "\t,;" if ".tsv" in path.name.lower() else ",;\t"  # for a single column
        rows = _csv_rows(path, chain([first], lines), first[0], max(likeliest, key=first[1].count))
    else:
        rows = _tsv_rows(path, chain([first], lines), first[1])
    is_one_column = False
    for number, fields in rows:
        if any(map(str.strip, fields)):
            is_one_column = len(fields) == 1 and (is_one_column or number == first[0])
            yield number, fields
        elif is_csv and is_one_column and fields == [""]:  # pandas writes an empty text as ""
            yield number, fields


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
            if size > csv.field_size_limit():  # which the whole process shares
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
    """Quotes are text, as in most corpora, unless they can only be a spreadsheet's."""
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
    """What is in the quoted cells. Nothing, if any quote stands where no spreadsheet puts one."""
    text = "".join(sample).rstrip("\n") + "\n"
    end = whole.end() if (whole := _WHOLE_CELLS.match(text)) else 0
    is_cut_short = len(sample) == _SAMPLE_LINES and _OPEN_CELL.fullmatch(text, end)
    if end < len(text) and not is_cut_short:
        return []
    return [cell[1:-1] for cell in _QUOTED.findall(text, 0, end)]


def _corpus_rows(lines: Lines, header: str) -> Rows:
    """Here a cell loses its quotes only if it shows by itself that they are not text."""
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
