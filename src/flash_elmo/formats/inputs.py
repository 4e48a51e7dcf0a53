"""Chooses the reader for an input."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .conllu import read_conllu
from .fasta import read_fasta
from .lines import Record, name_of
from .text import moses, read_sentences

FORMATS = {
    "text": (".txt",),
    "conllu": (".conllu",),
    "fasta": (".fasta", ".fa", ".faa", ".fas", ".fsa"),
}
_OTHER_FORMAT = re.compile(r">|# (sent_id|text|newdoc|newpar|global\.columns) |1( \S+){9}$")


def format_of(path: Path) -> str | None:
    """The format that a file's name gives, if any."""
    name = path.name.lower().removesuffix(".gz")
    return next((kind for kind, endings in FORMATS.items() if name.endswith(endings)), None)


@dataclass(frozen=True)
class Input:
    path: Path
    format: str | None = None  # text, unless it looks like something else
    language: str | None = None  # of raw text; none if it is tokenised already
    split_char: str = "|"
    id_field: int | None = None

    def records(self) -> Iterator[Record]:
        if self.format == "fasta":
            yield from read_fasta(self.path, self.split_char, self.id_field)
            return
        if self.format == "conllu":
            sentences = read_conllu(self.path)
        else:
            tokenize = moses(self.language) if self.language else str.split
            sentences = read_sentences(self.path, tokenize)
        for number, tokens in enumerate(sentences):
            if number == 0 and not self.format and _OTHER_FORMAT.match(" ".join(tokens)):
                warnings.warn(
                    f"{name_of(self.path)} is being read as text, but starts like FASTA or "
                    "CoNLL-U. Say which it is with --input-format.",
                    stacklevel=2,
                )
            yield Record(str(number), tokens)
