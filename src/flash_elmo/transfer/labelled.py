"""Labelled files: CoNLL and CoNLL-U for tags, and TSV and CSV for classes."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from ..formats.conllu import read_rows
from ..formats.lines import bad_line, check_length, read_lines
from ..formats.text import Tokenizer

CLASSES, TAGS, SPANS = "classes", "tags", "spans"
_SPAN_TAG = re.compile(r"O|[BIES]-.+")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


class Example(NamedTuple):
    tokens: list[str]
    labels: list[str]  # one for each token, or one for the whole text
    lines: list[int]  # where each label stands


def read_labelled(path: Path, tokenize: Tokenizer = str.split) -> tuple[str, list[Example]]:
    """The kind of task, and the examples."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    if ending in (".tsv", ".csv"):
        kind, examples = CLASSES, list(_read_table(path, ending == ".csv", tokenize))
    else:
        examples = list(_read_conllu(path) if ending == ".conllu" else _read_conll(path))
        kind = _kind_of_tags(path, examples)
    if not examples:
        raise ValueError(f"{path} has no examples.")
    if kind != TAGS:  # some sets of tags do tell letter case apart
        _require_one_spelling(path, examples, skip=len("B-") if kind == SPANS else 0)
    return kind, examples


def _read_conllu(path: Path) -> Iterator[Example]:
    for rows in read_rows(path):
        for number, columns in rows:
            if columns[3] in ("", "_"):
                raise bad_line(path, number, "has no UPOS tag.")
        lines, columns_of = zip(*rows, strict=True)
        yield Example([x[1] for x in columns_of], [x[3] for x in columns_of], list(lines))


def _read_conll(path: Path) -> Iterator[Example]:
    """The token is the first column, and the tag the last."""
    columns = 0
    for is_sentence, lines in groupby(read_lines(path), key=lambda x: bool(x[1])):
        example = Example([], [], [])
        for number, line in lines if is_sentence else ():
            if line.startswith("-DOCSTART-") or re.match(r"# [\w .]+ = ", line):
                continue
            fields = re.split(r"[ \t]+", line)
            columns = columns or max(len(fields), 2)
            if len(fields) != columns:
                raise bad_line(
                    path,
                    number,
                    f"has {len(fields)} columns where {columns} belong: a token first, and its tag "
                    "last. A table of classes needs a name that ends in .tsv or .csv.",
                )
            if columns == 10 and fields[0] in ("1", "1-2", "1-3") and not example.tokens:
                raise bad_line(path, number, "looks like CoNLL-U. End the file's name in .conllu.")
            example.tokens.append(fields[0])
            example.labels.append(fields[-1])
            example.lines.append(number)
            check_length(example.tokens, path, number)
        if example.tokens:
            yield example


def _kind_of_tags(path: Path, examples: list[Example]) -> str:
    tags = Counter(tag for example in examples for tag in example.labels)
    if 2 * sum(n for tag, n in tags.items() if _SPAN_TAG.fullmatch(tag.upper())) <= tags.total():
        return TAGS
    for tag, number in _labels(examples):
        if not _SPAN_TAG.fullmatch(tag):
            raise bad_line(
                path, number, f"has the tag {tag!r} among BIO or BIOES tags, such as O and B-PER."
            )
    return SPANS


def _read_table(path: Path, is_csv: bool, tokenize: Tokenizer) -> Iterator[Example]:
    rows = (
        row for row in (_csv_rows if is_csv else _tsv_rows)(path) if any(map(str.strip, row[1]))
    )
    names: list[str] = []
    for number, fields in rows:
        if not names:
            names = [name.strip().strip('"').lower() for name in fields]
            if names.count("label") != 1 or names.count("text") != 1:
                raise bad_line(
                    path,
                    number,
                    f"must name the columns label and text, with {'commas' if is_csv else 'tabs'} "
                    "between. A file of tags needs a name that ends in .conll.",
                )
            continue
        if any(map(str.strip, fields[len(names) :])):
            raise bad_line(path, number, f"has more fields than the header's {len(names)}.")
        row = dict(zip(names, fields, strict=False))
        label, tokens = " ".join(row.get("label", "").split()), tokenize(row.get("text", ""))
        if not label or not tokens:
            raise bad_line(path, number, f"has no {'text' if label else 'label'}.")
        if (label.lower(), row["text"].strip().lower()) == ("label", "text"):
            raise bad_line(path, number, "repeats the header. Remove it.")
        check_length(tokens, path, number)
        yield Example(tokens, [label], [number])


def _tsv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Quotes are text, as in most corpora, unless they can only be a spreadsheet's."""
    quotes_all = None
    for number, line in read_lines(path, strip=False):
        if quotes_all is None and line.strip():
            quotes_all = '"' in line
        yield (
            number,
            [
                x[1:-1].replace('""', '"')
                if _QUOTED.fullmatch(x) and (quotes_all or '""' in x)
                else x
                for x in line.rstrip("\n").split("\t")
            ],
        )


def _csv_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    lines = (line for _, line in read_lines(path, strip=False))
    header = next(lines, "")
    delimiter = max(",;\t", key=header.count)  # Excel saves semicolons in much of Europe
    rows = csv.reader(
        chain([header], lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for fields in rows:
            yield number, fields
            number = rows.line_num + 1
    except csv.Error as error:
        raise bad_line(path, number, f"is not valid CSV ({error}). Check its quotes.") from None


def _require_one_spelling(path: Path, examples: list[Example], skip: int) -> None:
    spellings: dict[str, str] = {}
    for whole, number in _labels(examples):
        label = whole[skip:]
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise bad_line(path, number, f"has the label {label!r}, but an earlier has {first!r}.")


def _labels(examples: list[Example]) -> Iterator[tuple[str, int]]:
    return chain.from_iterable(zip(x.labels, x.lines, strict=True) for x in examples)
