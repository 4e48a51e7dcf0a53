"""CoNLL: one token a line, with its tag last, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

from .columns import Columns, position
from .conllu import NAMES
from .lines import Lines, Record, bad_line, check_length, name_of, peek

SPAN_TAG = re.compile(r"O|[BIESLU](-.+)?")
NOTE = re.compile(r"-DOCSTART-|# [\w .]+ = |# new(doc|par)$")
_WORD_NUMBER = re.compile(r"\d{1,9}([-.]\d+)?")


def read_conll(path: Path, lines: Lines, wanted: Columns) -> Iterator[Record]:
    first, lines = peek(lines)
    sample = [(n, fields_of(x)) for n, x in first if x and x[0] != "#" and not NOTE.match(x)]
    width = len(sample[0][1]) if sample else 2
    if wanted.text is None:
        _require_words_first(path, sample)
    width = max(width, 1 + wanted.labelled)
    word = position(path, wanted.text or "1", "--text-column", [""] * width)
    tag = position(path, wanted.label or str(width), "--label-column", [""] * width)
    if wanted.labelled and word == tag:
        raise ValueError(
            f"Column {word + 1} of {name_of(path)} cannot hold both the tokens and the tags. "
            "Choose them with --text-column and --label-column."
        )
    for count, (numbers, rows, notes) in enumerate(_sentences(path, lines, width)):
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
    return re.split(r"[ \t]+", line)


def _sentences(
    path: Path, lines: Lines, width: int
) -> Iterator[tuple[list[int], list[list[str]], list[tuple[int, str]]]]:
    """Each sentence's line numbers and columns, and its other lines."""
    notes: list[tuple[int, str]] = []
    for is_sentence, run in groupby(lines, key=lambda x: bool(x[1])):
        if not is_sentence:
            notes += [next(run)] if notes else []
            continue
        numbers: list[int] = []
        rows: list[list[str]] = []
        for number, line in run:
            fields = fields_of(line)
            if NOTE.match(line) or (fields[0] == "#" and not rows and len(fields) != width):
                notes.append((number, line))
                continue
            if len(fields) != width:
                raise bad_line(
                    path,
                    number,
                    f"has {len(fields)} columns where {width} belong: a token first, and its tag "
                    "last. If the file is not CoNLL, say what it is with --input-format.",
                )
            numbers.append(number)
            rows.append(fields)
            check_length(rows, path, number)
        if rows:
            yield numbers, rows, notes
            notes = []


def _require_words_first(path: Path, sample: list[tuple[int, list[str]]]) -> None:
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
