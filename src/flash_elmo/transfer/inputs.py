"""From Python's arguments to what the commands would have read."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ..characters import token_lists
from ..files.lines import MAX_TOKENS, Record
from ..formats.columns import plain
from ..formats.inputs import TABLES, Input
from ..text.tokens import VERSION, Token, words

File = str | PathLike[str] | Input  # the commands have their `Input` already
TaskFiles = tuple[Input, Input | None]  # for training and for development
Texts = Iterable[str | Iterable[str] | Record]


class Flags(NamedTuple):
    """Those that say how to read a file."""

    input_format: str | None = None
    text_column: str | int | None = None
    label_column: str | int | None = None
    split_char: str = "|"
    id: int | None = None
    pair_column: str | int | None = None

    def input(self, file: File, language: str | None) -> Input:
        if isinstance(file, Input):
            return file
        if not isinstance(file, str | PathLike):
            raise TypeError(f"A file's path is needed, not a {type(file).__name__}.")
        columns: dict[str, Any] = {
            name: None if column is None else str(column)
            for name, column in self._asdict().items()
            if name.endswith("_column")
        }
        return Input(Path(file), self.input_format, language, self.split_char, self.id, **columns)


def with_own_columns(files: list[TaskFiles]) -> list[TaskFiles]:
    """Beside a task of pairs, one that lacks the --pair-column has single texts."""
    paired = [bool(train.pair_column) and _has(train, train.pair_column) for train, _ in files]
    if not any(paired):
        return files
    return [
        (train, dev) if has_pairs else (_single(train), dev and _single(dev))
        for (train, dev), has_pairs in zip(files, paired, strict=True)
    ]


def _single(source: Input) -> Input:
    """In place of a column that it lacks, it is read from the usual one."""
    text, label = (
        x if _has(source, x) else None for x in (source.text_column, source.label_column)
    )
    return replace(source, text_column=text, label_column=label, pair_column=None)


def _has(source: Input, column: str | None) -> bool:
    if not column or (kind := source.kind(labelled=True)) not in TABLES:
        return False
    return column.isdecimal() or source.has_column(kind, (plain(column),))


def language_of(tokenize: bool, language: str | None) -> str | None:
    """None for text that is tokenised already."""
    if language is not None and not tokenize:
        raise ValueError("language has no effect without tokenize=True.")
    return (language or "en").lower() if tokenize else None


def records_of(
    texts: Texts, name: str, language: str | None, is_protein: bool, version: int = VERSION
) -> list[Record]:
    """Each of `texts`, the argument called `name`, is a string to cut or a list of tokens."""
    if isinstance(texts, str | bytes | Mapping | set) or not isinstance(texts, Iterable):
        raise TypeError(f"{name} must be a list of texts, not one {type(texts).__name__}.")
    if getattr(texts, "ndim", 1) != 1:  # to iterate over a data frame gives its columns' names
        raise ValueError(f"{name} must be a list or one column of texts, not a table.")
    records = []
    for i, text in enumerate(texts):
        records.append(record := _record(text, f"{name}[{i}]", language, is_protein, version))
        if len(record.tokens) > MAX_TOKENS:
            raise ValueError(f"{name}[{i}] has over {MAX_TOKENS:,} tokens. Cut it into parts.")
    return records


def residues_of(sequence: str, name: str) -> list[str]:
    """As in a FASTA file."""
    if wrong := re.search(r"[^A-Za-z*.\-\s]", sequence):
        raise ValueError(f"{name} has {wrong[0]!r}, which is not a residue.")
    return list("".join(sequence.split()).upper())


def _record(text: Any, name: str, language: str | None, is_protein: bool, version: int) -> Record:
    if isinstance(text, Record):  # from the commands' reader
        if not is_protein:
            return text
        return text._replace(tokens=residues_of(" ".join(text.tokens), f"Record {text.key}"))
    if isinstance(text, str) and is_protein:
        return Record("", residues_of(text, name))
    if isinstance(text, str) and not language:
        offsets = [x.span() for x in re.finditer(r"\S+", text)]
        return Record("", text.split(), text=text, offsets=offsets)
    try:
        tokens = (
            words(text, language, version)
            if isinstance(text, str) and language
            else token_lists([text], name)[0]
        )
    except TypeError:
        raise TypeError(f"{name} must be a str or a list of them, not {text!r:.60}.") from None
    places = [(x.start, x.end) for x in tokens if isinstance(x, Token)]
    return Record(
        "",
        list(map(str, tokens)),
        text=text if isinstance(text, str) else None,
        offsets=places if len(places) == len(tokens) else None,
    )
