"""A labelled file's examples, and the kind of task that their labels make."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..characters import TokenLists
from ..files.lines import Record, bad_line, name_of
from ..formats.inputs import Input, read_labels
from .schemes import CLASSES, OUTSIDE, PREFIXED, SPANS, TAGS, class_of, kind_of_tags


class Example(NamedTuple):
    tokens: list[str]
    labels: list[str]  # one for each token, or one for the whole text
    lines: list[int]  # where each label stands
    pair: list[str] | None = None  # the tokens of a second text

    @property
    def texts(self) -> TokenLists:
        return [self.tokens] if self.pair is None else [self.tokens, self.pair]

    @staticmethod
    def of(record: Record) -> "Example":
        pair = record.pair.tokens if record.pair else None
        return Example(record.tokens, record.labels or [], list(record.lines), pair)


def texts_of(examples: Iterable[Example]) -> TokenLists:
    """What the biLM reads. A pair's second text follows its first."""
    return [tokens for example in examples for tokens in example.texts]


def read_labelled(source: Input, table: Path | None = None) -> tuple[str, list[Example]]:
    """The kind of task, and the examples. `table` holds the labels, if the file is FASTA."""
    examples: list[Example] = []
    path, has_tags = source.path, False
    if not is_protein(source):
        for record in source.examples():
            if examples and has_tags != (record.rows is not None):
                raise bad_line(path, record.lines[0], "mixes tags with labels of whole texts.")
            has_tags = record.rows is not None
            if has_tags and record.pair:
                raise bad_line(path, record.lines[0], "has tags, but a pair takes one label.")
            examples.append(Example.of(record))
    elif table is None:
        raise ValueError(
            f"{name_of(path)} is FASTA, which has no labels. Add --labels with a table that has "
            "the columns id and label."
        )
    else:
        examples, path = list(_joined(source, table)), table
    if not examples:
        raise ValueError(f"{name_of(source.path)} has no examples.")
    kind = kind_of_tags(Counter(tag for tag, _ in _labels(examples))) if has_tags else CLASSES
    if kind == CLASSES:
        _require_no_joined_tags(path, examples)
    if kind == SPANS:
        _require_one_scheme(path, examples)
    if kind != TAGS:  # some sets of tags do tell letter case apart
        _require_one_spelling(path, kind, examples)
    return kind, examples


def is_protein(source: Input) -> bool:
    return source.kind(labelled=True) == "fasta"


def _joined(source: Input, table: Path) -> Iterator[Example]:
    labels = read_labels(
        Input(table, text_column=source.text_column, label_column=source.label_column)
    )
    for record in source.examples():
        if record.key not in labels:
            like = f", whose ids are like {next(iter(labels))[:60]!r}" if labels else ""
            raise bad_line(
                source.path,
                record.lines[0],
                f"has the id {record.key[:60]!r}, which is not in {table}{like}. Add it there, or "
                "choose another part of the header with --id and --split-char.",
            )
        label, line = labels[record.key]
        yield Example(record.tokens, [label], [line])


def _require_no_joined_tags(path: Path, examples: list[Example]) -> None:
    """Tags in one string, such as "B-PER O" or "['DET', 'NOUN']", would pass for a class."""
    rows = [(x, _parts(x.labels[0])) for x in examples if len(x.tokens) > 1]
    marking = [x for x, parts in rows if len(parts) > 1 and all(map(_marks_span, parts))]
    aligned = [x for x, parts in rows if len(parts) == len(x.tokens)]
    if len({len(x.tokens) for x in aligned}) < 2:  # as with "very good" for texts of two words
        aligned = []
    if 2 * len(found := max(marking, aligned, key=len)) > len(rows):
        raise bad_line(
            path,
            found[0].lines[0],
            f"has the tags {found[0].labels[0][:60]!r} in one string. Give lists of tokens and of "
            "tags in JSON Lines, or CoNLL. If that is one class, join its words with underscores.",
        )


def _parts(label: str) -> list[str]:
    parts = label.split() if " " in label else re.split("[,;|]", label)
    return [part.strip("[]'\",") for part in parts]


def _marks_span(tag: str) -> bool:
    return tag in (OUTSIDE, "B", "I") or bool(PREFIXED.fullmatch(tag))


def _require_one_scheme(path: Path, examples: list[Example]) -> None:
    if any(PREFIXED.fullmatch(tag.upper()) for tag, _ in _labels(examples)):
        for tag, number in _labels(examples):
            if tag != OUTSIDE and not PREFIXED.fullmatch(tag):
                problem = f"has the tag {tag!r} among the tags of spans, such as O and B-PER."
                raise bad_line(path, number, problem)


def _require_one_spelling(path: Path, kind: str, examples: list[Example]) -> None:
    spellings: dict[str, str] = {}
    for whole, number in _labels(examples):
        label = class_of(kind, whole)
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise bad_line(path, number, f"has the label {label!r}, but an earlier has {first!r}.")


def _labels(examples: list[Example]) -> Iterator[tuple[str, int]]:
    return chain.from_iterable(zip(x.labels, x.lines, strict=True) for x in examples)
