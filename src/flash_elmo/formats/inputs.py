"""The one reader behind every command: it chooses a format, and cuts the records' text."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..files.lines import Lines, Record, bad_line, check_length, cleaned, name_of, peek, raw_lines
from ..text.sentences import split
from ..text.tokens import VERSION, moses, words
from . import fasta
from .columns import Columns
from .conll import read_conll
from .conllu import read_conllu
from .jsonl import TEXT_KEYS, fields_in, read_jsonl
from .lookalikes import lookalike
from .tables import header_of, read_table
from .text import read_fasttext, read_text

FORMATS = {
    "text": (".txt",),
    "conll": (".conll",),
    "conllu": (".conllu",),
    "fasta": (".fasta", ".fa", ".faa", ".fas", ".fsa"),
    "csv": (".csv",),
    "tsv": (".tsv",),
    "jsonl": (".jsonl", ".ndjson"),
    "fasttext": (),
}
TABLES = ("csv", "tsv", "jsonl")
TOKENISED = ("conll", "conllu", "fasta")
_PROTEIN = re.compile(r"[A-Z]{30,}\*?")


def format_of(path: Path) -> str | None:
    """The format that a file's name gives, if any."""
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", path.name.lower())
    return next((kind for kind, endings in FORMATS.items() if name.endswith(endings)), None)


@dataclass(frozen=True)
class Input:
    """A file and how to read it. A format ignores the settings that mean nothing to it."""

    path: Path
    format: str | None = None  # by the file's name, unless given
    language: str | None = None  # of raw text; none if it is tokenised already
    split_char: str = "|"
    id_field: int | None = None
    text_column: str | None = None
    label_column: str | None = None
    split_sentences: bool = False
    unwrap: bool = False
    offsets: bool = False  # whether to find them even where sentences are not split
    pair_column: str | None = None
    tokenizer_version: int = VERSION

    def kind(self, labelled: bool = False) -> str:
        """The format in which `examples`, or else `records`, reads the file."""
        if self.format:
            if self.format not in FORMATS:
                raise ValueError(f"The format {self.format!r} is none of {', '.join(FORMATS)}.")
            return self.format
        named = format_of(self.path) or "text"
        if labelled:
            return "conll" if named == "text" else named
        return "text" if named in TABLES and not self._has_text_column(named) else named

    def records(self) -> Iterator[Record]:
        """Every record, even one without tokens. Labels are not read."""
        for record in self._read(labelled=False):
            yield from self._split(record) if self.split_sentences else [self._cut(record)]

    def sentences(self) -> Iterator[list[str]]:
        """The tokens of each record that has any."""
        if self.kind() == "fasta":  # whose ids then need not be distinct
            found = fasta.entries(self.path, cleaned(raw_lines(self.path)))
            return (residues for *_, residues in found if residues)
        return (record.tokens for record in self.records() if record.tokens)

    def examples(self) -> Iterator[Record]:
        """Every record with its labels, except that FASTA's are left to `read_labels`."""
        if self.format == "text":
            raise ValueError("Plain text has no labels. Give another --input-format.")
        for record in map(self._cut, self._read(labelled=True)):
            if not record.tokens:
                raise bad_line(self.path, record.lines[0], "has no text.")
            if record.pair and not record.pair.tokens:
                raise bad_line(self.path, record.lines[0], "has no text in its --pair-column.")
            if record.labels is not None:
                labels = [unicodedata.normalize("NFC", " ".join(x.split())) for x in record.labels]
                if not all(labels):
                    raise bad_line(self.path, record.lines[labels.index("")], "has no label.")
                record = record._replace(labels=labels)
            yield record

    def _read(self, labelled: bool) -> Iterator[Record]:
        """Records that have either their tokens, or a text that is still to be cut."""
        path, kind, raw = self.path, self.kind(labelled), raw_lines(self.path)
        if not self.format and kind in ("text", "conll"):
            raw = self._compared(raw, kind)
        if self.pair_column and (kind not in TABLES or self.split_sentences):
            raise ValueError(
                f"--pair-column needs whole rows of CSV, TSV or JSON Lines, but {name_of(path)} "
                f"is read as {'sentences' if kind in TABLES else kind}."
            )
        wanted = Columns(self.text_column, self.label_column, labelled, self.pair_column)
        match kind:
            case "conll":
                return read_conll(path, cleaned(raw, strip=False), wanted)
            case "conllu":
                return read_conllu(path, cleaned(raw), wanted)
            case "fasta":
                return fasta.read_fasta(path, cleaned(raw), self.split_char, self.id_field)
            case "csv" | "tsv":
                records = read_table(path, cleaned(raw, strip=False), kind == "csv", wanted)
            case "jsonl":
                records = read_jsonl(path, cleaned(raw), wanted)
            case "fasttext":
                records = read_fasttext(path, cleaned(raw), labelled)
            case _:
                records = read_text(path, raw, self.unwrap)
        return records if self.format == "text" else self._unless_proteins(records)

    def _cut(self, record: Record) -> Record:
        if (text := record.text) is not None:
            if not self.offsets:
                cut = moses(self.language, self.tokenizer_version) if self.language else str.split
                tokens, offsets = cut(text), None
            elif self.language:
                found = words(text, self.language, self.tokenizer_version)
                tokens, offsets = list(map(str, found)), [(x.start, x.end) for x in found]
            else:
                tokens, offsets = text.split(), [x.span() for x in re.finditer(r"\S+", text)]
            record = record._replace(tokens=tokens, offsets=offsets)
        check_length(record.tokens, self.path, record.lines[0])
        return record._replace(pair=self._cut(record.pair)) if record.pair else record

    def _split(self, record: Record) -> Iterator[Record]:
        if record.text is None:
            yield self._cut(record)
            return
        sentences = split(record.text, self.language or "en", self.unwrap, self.tokenizer_version)
        for count, found in enumerate(sentences):
            check_length(found, self.path, record.lines[0])
            tokens, offsets = list(map(str, found)), [(x.start, x.end) for x in found]
            yield record._replace(key=f"{record.key}.{count}", tokens=tokens, offsets=offsets)

    def _has_text_column(self, kind: str) -> bool:
        if self.text_column or self.pair_column:
            return True
        return self.has_column(kind, TEXT_KEYS if kind == "jsonl" else ("text",))

    def has_column(self, kind: str, names: tuple[str, ...]) -> bool:
        """Whether the first line of this kind of table gives one of these names."""
        if not self.path.is_file():  # a pipe cannot be read twice
            return True
        lines = cleaned(raw_lines(self.path), strip=False)
        try:
            if kind != "jsonl":
                return not set(names).isdisjoint(header_of(self.path, lines, kind == "csv"))
            first = next((line for _, line in lines if line.strip()), "")
            return not fields_in(first).keys().isdisjoint(names)
        except ValueError:  # if the fault is more than not being a table, it will be met again
            return False

    def _compared(self, raw: Lines, kind: str) -> Lines:
        """Object to a file that is plainly something else than its name leaves it to be."""
        first, raw = peek(raw)
        name, seems = name_of(self.path), lookalike([line for _, line in cleaned(iter(first))])
        if kind == "conll":
            if seems in ("fasta", "jsonl", "fasttext"):  # a table's first lines could be CoNLL's
                raise ValueError(f"{name} is not CoNLL. It seems to need --input-format {seems}.")
        elif format_of(self.path) in TABLES and first:
            warnings.warn(
                f"{name} names no column 'text' in its first line, so each whole line is being "
                "read as text. Choose a column with --text-column, "
                "or confirm this with --input-format text.",
                stacklevel=2,
            )
        elif seems:
            warnings.warn(
                f"{name} is being read as text, but seems to need --input-format {seems}. "
                "If it is text, say so with --input-format text.",
                stacklevel=2,
            )
        return raw

    def _unless_proteins(self, records: Iterator[Record]) -> Iterator[Record]:
        first, records = peek(records, 3)
        if first and all(_PROTEIN.fullmatch((x.text or "").strip()) for x in first):
            warnings.warn(
                f"{name_of(self.path)} seems to hold proteins, and each is being read as one "
                "word. Save them as FASTA, or put spaces between the residues.",
                stacklevel=2,
            )
        return records


def read_labels(table: Input) -> dict[str, tuple[str, int]]:
    """Each id's label and line, from a table whose text column holds ids. By default it is `id`."""
    if table.kind(labelled=True) not in TABLES:
        raise ValueError(f"The name {table.path} must end in .csv, .tsv or .jsonl.")
    labels: dict[str, tuple[str, int]] = {}
    for row in replace(table, text_column=table.text_column or "id", language=None).examples():
        key, line = (row.text or "").strip().removeprefix(">"), row.lines[0]
        label = (row.labels or [""])[0]
        if labels.setdefault(key, (label, line))[0] != label:
            problem = f"gives {key!r} another label than line {labels[key][1]}. It can have one."
            raise bad_line(table.path, line, problem)
    return labels
