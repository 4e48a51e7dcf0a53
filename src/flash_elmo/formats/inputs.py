"""The one reader behind every command: it chooses a format, and cuts the records' text."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ..files.lines import bad_line, check_length, cleaned, name_of, peek, raw_lines
from ..text import VERSION, Tokenizer
from ..text.raw import RECORDS_TO_JUDGE, sign_of_raw_text
from . import fasta
from .columns import Columns
from .conll import read_conll
from .conllu import read_conllu
from .jsonl import fields_in, read_jsonl
from .keys import with_distinct_keys
from .labels import joined, read_label_fasta
from .lookalikes import are_proteins, require_format
from .records import Record
from .tables import header_of, read_table
from .text import read_fasttext, read_text

FORMATS = {
    "text": (".txt",),
    "conll": (".conll",),
    "conllu": (".conllu",),
    "fasta": (".fasta", ".fa", ".faa", ".fas", ".fsa", ".afa", ".a2m", ".a3m"),
    "csv": (".csv",),
    "tsv": (".tsv",),
    "jsonl": (".jsonl", ".ndjson"),
    "fasttext": (),
}
TABLES = ("csv", "tsv", "jsonl")
TOKENISED = ("conll", "conllu", "fasta")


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
    key_column: str | None = None
    residues: bool = False  # whether each letter of a text is a token
    drop_gaps: bool = False  # of an alignment, which is refused unless they are dropped or kept
    keep_gaps: bool = False
    refuse_raw: bool = False  # whether plainly raw text is an error where there is no language

    def kind(self, labelled: bool = False) -> str:
        """The format in which `examples`, or else `records`, reads the file."""
        if self.format:
            if self.format not in FORMATS:
                raise ValueError(f"The format {self.format!r} is none of {', '.join(FORMATS)}.")
            return self.format
        named = format_of(self.path) or "text"
        return "conll" if labelled and named == "text" else named

    @property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.language, self.tokenizer_version)

    @property
    def is_protein(self) -> bool:
        return self.residues or self.kind() == "fasta"

    @property
    def has_ids(self) -> bool:
        """Whether the keys come from the file. Otherwise the records are numbered."""
        return self.kind() == "fasta" or (bool(self.key_column) and self.kind() in TABLES)

    def records(self) -> Iterator[Record]:
        """Every record, even one without tokens. Labels are not read."""
        return chain.from_iterable(map(self.cut, self.uncut()))

    def uncut(self) -> Iterator[Record]:
        """The records as the file has them, each with its tokens or a text that is still to cut."""
        yield from self._with_distinct_keys(self._read(labelled=False))

    def cut(self, record: Record) -> list[Record]:
        """The record with its tokens, or its sentences. This can run in another process."""
        if not self.split_sentences or record.text is None:
            return [self._with_tokens(record)]
        sentences = []
        for count, (tokens, offsets) in enumerate(
            self.tokenizer.sentences(record.text, self.unwrap)
        ):
            check_length(tokens, self.path, record.lines[0])
            key = f"{record.key}.{count}"
            sentences.append(record._replace(key=key, tokens=tokens, offsets=offsets))
        return sentences

    def sentences(self) -> Iterator[list[str]]:
        """The tokens of each record that has any. The file need not have distinct ids."""
        for record in replace(self, key_column=None, id_field=-1)._read(labelled=False):  # noqa: SLF001
            yield from (sentence.tokens for sentence in self.cut(record) if sentence.tokens)

    def examples(self) -> Iterator[Record]:
        """Every record with its labels. FASTA has none, and gets them from `with_labels`."""
        if self.format == "text":
            raise ValueError("Plain text has no labels. Give another --input-format.")
        records = self._with_distinct_keys(self._read(labelled=True))
        return map(self._checked, map(self._with_tokens, records))

    def with_labels(self, path: Path) -> Iterator[Record]:
        """The records with labels from another file, which is a table or FASTA, by their ids."""
        if format_of(path) == "fasta":
            labelled = read_label_fasta(path, self.split_char, self.id_field)
        elif format_of(path) in TABLES:
            # FASTA has no column of text, so there --text-column may name the ids.
            ids = self.key_column or self.text_column or "id"
            table = Input(path, text_column=ids, label_column=self.label_column)
            rows = map(table._with_tokens, table._parsed(labelled=True))
            labelled = (
                row._replace(key=(row.text or "").strip().removeprefix(">"))
                for row in map(table._checked, rows)
            )
        else:
            raise ValueError(f"The name {path} must end in .csv, .tsv, .jsonl or .fasta.")
        return joined(self.path, map(self._checked, self.records()), path, labelled)

    def sentences_of(self, record: Record) -> list[list[str]]:
        """A cut record's tokens, by sentence. Only a raw text that was not split has several."""
        if record.text is None or not self.language or self.split_sentences:
            return [record.tokens]
        return self.tokenizer.in_sentences(record.text, record.tokens)

    def has_column(self, kind: str, names: tuple[str, ...]) -> bool:
        """Whether the first line of this kind of table gives one of these names."""
        if not self.path.is_file():  # a pipe cannot be read twice
            return True
        lines, wanted = cleaned(raw_lines(self.path), strip=False), set(names)
        try:
            if kind != "jsonl":
                return not wanted.isdisjoint(header_of(self.path, lines, kind == "csv", wanted))
            first = next((line for _, line in lines if line.strip()), "")
            return not wanted.isdisjoint(fields_in(first))
        except ValueError:  # reading the file will report it
            return False

    def _read(self, labelled: bool) -> Iterator[Record]:
        """The uncut records, once the first of them are seen to be what the flags say."""
        records = self._parsed(labelled)
        if self.residues or self.kind(labelled) in TOKENISED:
            return records
        first, records = peek(records, RECORDS_TO_JUDGE)
        texts = [x.text for record in first for x in (record, record.pair) if x and x.text]
        if self.format != "text" and are_proteins(texts):
            raise ValueError(
                f"{name_of(self.path)} seems to hold proteins, and each would be read as one word. "
                "Add --residues to read each letter as a token, or save them as FASTA. "
                "If they are words, one on each line, add --input-format text."
            )
        if self.refuse_raw and not (self.language or self.split_sentences):
            rows = (f"{x.text or ''} {(x.pair and x.pair.text) or ''}" for x in first)
            if word := sign_of_raw_text(rows):
                raise ValueError(
                    f"{name_of(self.path)} seems to be raw text, in which {word[:40]!r} would be "
                    "read as one word. Add --tokenize, or --no-tokenize to cut it at spaces alone."
                )
        return records

    def _parsed(self, labelled: bool) -> Iterator[Record]:
        path, kind = self.path, self.kind(labelled)
        first, raw = peek(raw_lines(path))
        require_format(path, [line for _, line in cleaned(iter(first))], kind, bool(self.format))
        if self.pair_column and (kind not in TABLES or self.split_sentences):
            raise ValueError(
                f"--pair-column needs whole rows of CSV, TSV or JSON Lines, but {name_of(path)} "
                f"is read as {'sentences' if kind in TABLES else kind}."
            )
        columns = self.text_column, self.label_column, labelled, self.pair_column, self.key_column
        wanted = Columns(*columns)
        match kind:
            case "conll":
                return read_conll(path, cleaned(raw, strip=False), wanted)
            case "conllu":
                return read_conllu(path, cleaned(raw), wanted)
            case "fasta":
                found = fasta.entries(path, cleaned(raw), self._residues_of)
                return fasta.with_ids(path, found, self.split_char, self.id_field)
            case "csv" | "tsv":
                return read_table(path, cleaned(raw, strip=False), kind == "csv", wanted)
            case "jsonl":
                return read_jsonl(path, cleaned(raw), wanted)
            case "fasttext":
                return read_fasttext(path, cleaned(raw), labelled)
            case _:
                return read_text(path, raw, self.unwrap)

    def _with_distinct_keys(self, records: Iterator[Record]) -> Iterator[Record]:
        if not self.has_ids:
            return records
        advice = "--key-column needs an id of its own in each row."
        return with_distinct_keys(
            self.path, records, fasta.OTHER_ID if self.kind() == "fasta" else advice
        )

    def _with_tokens(self, record: Record) -> Record:
        if (text := record.text) is not None:
            if self.residues:
                tokens, offsets = self._letters(text, record.lines[0])
            elif self.offsets:
                tokens, offsets = self.tokenizer.with_offsets(text)
            else:
                tokens, offsets = self.tokenizer(text), None
            record = record._replace(tokens=tokens, offsets=offsets)
        check_length(record.tokens, self.path, record.lines[0])
        return record._replace(pair=self._with_tokens(record.pair)) if record.pair else record

    def _letters(self, text: str, line: int) -> tuple[list[str], list[tuple[int, int]] | None]:
        """A text's residues, and their offsets if those are wanted."""
        try:
            residues = self._residues_of(text)
        except ValueError as error:
            raise bad_line(self.path, line, str(error)) from None
        letters = re.finditer(r"[^-.\s]" if self.drop_gaps else r"\S", text)
        return residues, [letter.span() for letter in letters] if self.offsets else None

    def _residues_of(self, text: str) -> list[str]:
        return fasta.residues_of(text, self.drop_gaps, self.keep_gaps)

    def _checked(self, record: Record) -> Record:
        """A record to learn from, which needs a text and, if it has any labels, all of them."""
        if not record.tokens:
            raise bad_line(self.path, record.lines[0], "has no text.")
        if record.pair and not record.pair.tokens:
            raise bad_line(self.path, record.lines[0], "has no text in its --pair-column.")
        if record.labels is None:
            return record
        labels = [unicodedata.normalize("NFC", " ".join(x.split())) for x in record.labels]
        if not all(labels):
            raise bad_line(self.path, record.lines[labels.index("")], "has no label.")
        return record._replace(labels=labels)
