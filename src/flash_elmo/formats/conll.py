"""CoNLL: one token a line, with its tag last, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path

from ..files.lines import Lines, bad_line, check_length, name_of, peek
from .columns import Columns, position
from .conllu import NAMES
from .records import Record

SPAN_TAG = re.compile(r"O|[BIESLU](-.+)?")
NOTE = re.compile(r"-DOCSTART-|# [\w .]+ = |# new(doc|par)$|# id:? \S*\d")
_SPACES, _TABS = re.compile(r"[ \t]+"), re.compile(r" *\t[ \t]*")
_WORD_NUMBER = re.compile(r"\d{1,9}([-.]\d+)?")

_MAX_TAGS = 10_000  # to remember, since the last column may hold anything
# The tags that the usual tag sets give to the token #.
_SYMBOL_TAGS = {"#", "$", ".", "_", "ADJ", "CD", "NN", "NNP", "NOUN", "NUM", "PUNCT", "SYM", "X"}


@dataclass(frozen=True)
class _Shape:
    """What the first tokens' lines have in common."""

    width: int
    has_tabs: bool
    ends_in_span_tags: bool
    tags: set[str]  # seen in the last column so far

    def is_comment(self, line: str, fields: list[str]) -> bool | None:
        """Whether a line before a sentence's tokens is a comment. None if it may be the token #."""
        if not line.startswith(("# ", "#\t")) and line != "#":
            return False
        if len(fields) != self.width:
            return True
        if self.ends_in_span_tags:
            return not SPAN_TAG.fullmatch(fields[-1])
        if "\t" in line:
            return False
        if self.has_tabs:
            return True
        tag = fields[-1]
        if tag in self.tags or tag in _SYMBOL_TAGS or SPAN_TAG.fullmatch(tag):
            return False
        has_unusual_case = tag != tag.upper() and all(x == x.upper() for x in self.tags)
        return True if has_unusual_case else None


def read_conll(path: Path, lines: Lines, wanted: Columns) -> Iterator[Record]:
    """`lines` must not be stripped, since a token may be a no-break or ideographic space."""
    first, lines = peek(lines)
    first = [(n, x) for n, x in first if _is_surely_token(x.strip())]
    width = _width([line for _, line in first])
    sample = [(number, _fields(line, width)) for number, line in first]
    if wanted.text is None:
        _require_words_first(path, sample)
    width, lasts = max(width, 1 + wanted.labelled), {fields[-1] for _, fields in sample}
    shape = _Shape(
        width,
        has_tabs=bool(first) and all("\t" in line.strip() for _, line in first),
        ends_in_span_tags=width > 1 and bool(lasts - {"O"}) and all(map(SPAN_TAG.fullmatch, lasts)),
        tags=lasts,
    )
    word = position(path, wanted.text or "1", "--text-column", [""] * width)
    tag = position(path, wanted.label or str(width), "--label-column", [""] * width)
    if wanted.labelled and word == tag:
        raise ValueError(
            f"Column {word + 1} of {name_of(path)} cannot hold both the tokens and the tags. "
            "Choose them with --text-column and --label-column."
        )
    for count, (numbers, rows, notes) in enumerate(_sentences(path, lines, shape)):
        tags = [row[tag] for row in rows] if wanted.labelled else None
        yield Record(str(count), [row[word] for row in rows], tags, numbers, rows=rows, notes=notes)


def conll_lines(record: Record, tags: list[str]) -> Iterator[str]:
    """The sentence with these tags as a further column, or in CoNLL-U as its UPOS."""
    rows = record.rows or [[token] for token in record.tokens]
    is_conllu = bool(rows) and len(rows[0]) == len(NAMES) and rows[0][0] == "1"
    tagged = [
        "\t".join([*row[:3], tag, *row[4:]] if is_conllu else [*row, tag])
        for row, tag in zip(rows, tags, strict=True)
    ]
    if record.notes:
        tagged = [x for _, x in sorted([*record.notes, *zip(record.lines, tagged, strict=True)])]
    yield from tagged
    yield ""


def fields_of(line: str) -> list[str]:
    return _SPACES.split(line)


def _is_surely_token(line: str) -> bool:
    return bool(line) and not line.startswith("#") and not NOTE.match(line)


def _readings(line: str) -> Iterator[list[str]]:
    """The ways to cut a line, the usual one first. Between tabs, a token may hold spaces."""
    for text in line.strip(), line.strip(" \t\n"):
        yield fields_of(text)
        if "\t" in text:
            yield _TABS.split(text)


def _fields(line: str, width: int) -> list[str]:
    fitting = (fields for fields in _readings(line) if len(fields) == width)
    return next(fitting, None) or fields_of(line.strip())


def _width(lines: list[str]) -> int:
    """The number of columns. Of the ways to cut the first line, take the one most lines fit."""
    widths = [list(map(len, _readings(line))) for line in lines] or [[2]]
    return max(widths[0], key=lambda width: sum(width in own for own in widths))


def _sentences(
    path: Path, lines: Lines, shape: _Shape
) -> Iterator[tuple[list[int], list[list[str]], list[tuple[int, str]]]]:
    """Each sentence's line numbers and columns, and its other lines."""
    notes: list[tuple[int, str]] = []
    for is_sentence, run in groupby(lines, key=lambda x: bool(x[1].strip())):
        if not is_sentence:
            notes += [(next(run)[0], "")] if notes else []
            continue
        numbers: list[int] = []
        rows: list[list[str]] = []
        for number, whole in run:
            line, fields = whole.strip(), _fields(whole, shape.width)
            is_note = bool(NOTE.match(line)) or (not rows and shape.is_comment(line, fields))
            if is_note is None:
                raise bad_line(
                    path,
                    number,
                    f"may be a comment, or the token # with the tag {fields[-1][:40]!r}. "
                    "Remove it if it is a comment, or put a tab after the # if it is a token.",
                )
            if is_note:
                notes.append((number, line))
                continue
            if len(fields) == shape.width - 1 and whole[0] in " \t":
                raise bad_line(path, number, "has a blank token. Remove the line, or write one.")
            if len(fields) != shape.width:
                raise bad_line(
                    path,
                    number,
                    f"has {len(fields)} columns where {shape.width} belong: a token first, and its "
                    "tag last. If the file is not CoNLL, say what it is with --input-format.",
                )
            numbers.append(number)
            rows.append(fields)
            if len(shape.tags) < _MAX_TAGS:
                shape.tags.add(fields[-1])
            check_length(rows, path, number)
        if rows:
            yield numbers, rows, notes
            notes = []


def _require_words_first(path: Path, sample: list[tuple[int, list[str]]]) -> None:
    """Refuse lines that start with the word's number or its tag, which would be read as words."""
    if not sample or len(sample[0][1]) < 2:
        return
    (number, fields), firsts = sample[0], [fields[0] for _, fields in sample]
    if len(fields) == len(NAMES) and fields[0] in ("1", "1-2", "1-3"):
        raise bad_line(path, number, "looks like CoNLL-U. Add --input-format conllu.")
    steps = [int(b) - int(a) for a, b in pairwise(filter(re.compile(r"\d{1,9}").fullmatch, firsts))]
    if all(map(_WORD_NUMBER.fullmatch, firsts)) and max(steps, default=0) == 1:
        raise bad_line(
            path,
            number,
            "starts with the word's number. Choose the column of the words, as in --text-column 2.",
        )
    if all(map(SPAN_TAG.fullmatch, firsts)) and "O" in firsts and any("-" in x for x in firsts):
        raise bad_line(
            path,
            number,
            f"starts with a tag. Choose the columns, as in --text-column {len(fields)}, "
            "and for training --label-column 1.",
        )
