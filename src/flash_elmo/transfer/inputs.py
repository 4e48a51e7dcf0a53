"""From Python's arguments to what the commands would have read."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ..characters import from_arrow, token_lists
from ..files.lines import MAX_TOKENS
from ..formats.columns import plain
from ..formats.fasta import residues_of
from ..formats.inputs import TABLES, Input
from ..formats.records import Record
from ..text import Token, Tokenizer
from .tasks import TaskFiles

File = str | PathLike[str] | Input  # the commands have their `Input` already
Texts = Iterable[str | Iterable[str] | Record]


class Flags(NamedTuple):
    """Those that say how to read a file."""

    input_format: str | None = None
    text_column: str | int | None = None
    label_column: str | int | None = None
    pair_column: str | int | None = None
    key_column: str | int | None = None
    split_char: str = "|"
    id: int | None = None
    no_tokenize: bool = False
    residues: bool = False
    drop_gaps: bool = False
    keep_gaps: bool = False

    def input(self, file: File, language: str | None) -> Input:
        if isinstance(file, Input):
            return file
        if not isinstance(file, str | PathLike):
            raise TypeError(f"A file's path is needed, not a {type(file).__name__}.")
        if language and (self.no_tokenize or self.residues):
            raise ValueError("tokenize cannot go with no_tokenize or residues.")
        if self.drop_gaps and self.keep_gaps:
            raise ValueError("drop_gaps cannot go with keep_gaps.")
        columns: dict[str, Any] = {
            name: None if column is None else str(column)
            for name, column in self._asdict().items()
            if name.endswith("_column")
        }
        return Input(
            Path(file),
            format=self.input_format,
            language=language,
            split_char=self.split_char,
            id_field=self.id,
            residues=bool(self.residues),
            drop_gaps=bool(self.drop_gaps),
            keep_gaps=bool(self.keep_gaps),
            refuse_raw=not self.no_tokenize,
            **columns,
        )


def with_own_columns(files: list[TaskFiles]) -> list[TaskFiles]:
    """Among several tasks, one that lacks another's named column is read from the usual one.

    So beside a task of pairs, one that lacks the --pair-column has single texts.
    """
    has_pairs = any(_has(train, train.pair_column) for train, _ in files)
    for field in "pair_column", "text_column", "label_column":
        column = getattr(files[0][0], field)
        found = [_has(train, column) for train, _ in files]
        if any(found) and (has_pairs or not column.isdecimal()):
            usual: dict[str, Any] = {field: None}
            files = [
                (train, dev) if has else (replace(train, **usual), dev and replace(dev, **usual))
                for (train, dev), has in zip(files, found, strict=True)
            ]
    return files


def _has(source: Input, column: str | None) -> bool:
    if not column or (kind := source.kind(labelled=True)) not in TABLES:
        return False
    return column.isdecimal() or source.has_column(kind, (plain(column),))


class Residues(NamedTuple):
    """In place of a tokeniser, for texts that are proteins."""

    drop_gaps: bool = False
    keep_gaps: bool = False


def records_of(texts: Texts, name: str, cut: Tokenizer | Residues) -> list[Record]:
    """Each of `texts`, the argument called `name`, is a string to cut or a list of tokens."""
    texts = from_arrow(texts)
    if isinstance(texts, str | bytes | Mapping | Set) or not isinstance(texts, Iterable):
        raise TypeError(f"{name} must be a list of texts, not one {type(texts).__name__}.")
    if getattr(texts, "ndim", 1) != 1:  # to iterate over a data frame gives its columns' names
        raise ValueError(f"{name} must be a list or one column of texts, not a table.")
    records = []
    for i, text in enumerate(texts):
        records.append(record := _record(text, f"{name}[{i}]", cut))
        if len(record.tokens) > MAX_TOKENS:
            raise ValueError(f"{name}[{i}] has over {MAX_TOKENS:,} tokens. Cut it into parts.")
    return records


def _record(text: str | Iterable[str] | Record, name: str, cut: Tokenizer | Residues) -> Record:
    if isinstance(text, Record):  # from the commands' reader
        return text
    if isinstance(text, str) and isinstance(cut, Tokenizer):
        tokens, offsets = cut.with_offsets(text)
        return Record("", tokens, text=text, offsets=offsets)
    if isinstance(text, str) and isinstance(cut, Residues):
        try:
            return Record("", residues_of(text, *cut))
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
    try:
        (tokens,) = token_lists([text], name)
    except TypeError:
        raise TypeError(f"{name} must be a str or a list of them, not {text!r:.60}.") from None
    places = [(x.start, x.end) for x in tokens if isinstance(x, Token)]
    has_places = len(places) == len(tokens)
    return Record("", list(map(str, tokens)), offsets=places if has_places else None)
