"""Pretrained word vectors, as GloVe, word2vec and fastText publish them."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path
from typing import IO

import numpy as np

from ..checkpoints.folders import refuse_lfs_pointer
from ..files.lines import bad_line, next_line, unpacked

Entry = tuple[bytes, bytes]  # a word, and its vector in float32
_HEADER = re.compile(rb"\s*(\d{1,12})\s+([1-9]\d{0,4})\s*")  # how many words, and their width
_NUMBER = re.compile(rb"[-+]?([.,]?\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_ENDS_IN_NUMBER = re.compile(rb"\s-?\d*\.\d+(e-?\d+)?$")
_OTHERS = {
    b"\xba\x16\x4f\x2f": "a whole fastText model. Give the .vec file that comes with it.",
    b"PK\3\4": "a zip archive. Unpack it, and give one of its files.",
    b"\x80": "a pickle. If it is gensim's, write it out with save_word2vec_format.",
}


class WordVectors:
    """A word that is absent is tried in any letter case, and is otherwise zero."""

    def __init__(self, words: list[str], table: np.ndarray) -> None:
        self.words, self.table = words, table
        rows = range(len(words) - 1, -1, -1)  # the first spelling, which is the commonest, wins
        self._rows = {words[i]: i for i in rows}
        self._folded = {words[i].lower(): i for i in rows}

    def rows(self, tokens: Iterable[str]) -> np.ndarray:
        """-1 for a word that has none."""
        found = (self._rows.get(x, self._folded.get(x.lower(), -1)) for x in tokens)
        return np.fromiter(found, np.int64)

    def __call__(self, tokens: Iterable[str]) -> np.ndarray:
        rows = self.rows(tokens)
        return np.where(rows[:, None] < 0, np.float32(0), self.table[rows])


def read_word_vectors(path: Path) -> WordVectors:
    refuse_lfs_pointer(path)
    words, values = [], bytearray()
    with unpacked(path, "rb") as file:
        for word, vector in _entries(path, file):
            words.append(word.decode(errors="replace"))  # word2vec cuts long words anywhere
            values += vector
    if not words:
        raise ValueError(f"{path} has no word vectors.")
    table = np.frombuffer(values, "<f4").reshape(len(words), -1)
    if not (finite := np.isfinite(table.sum(axis=1, dtype=np.float64))).all():
        raise ValueError(f"{path} gives {words[finite.argmin()]!r} a vector that is not finite.")
    return WordVectors(words, table)


def _entries(path: Path, file: IO[bytes]) -> Iterator[Entry]:
    lines = iter(lambda: next_line(file, path), b"")
    first = next(lines, b"").removeprefix(codecs.BOM_UTF8)
    for start, what in _OTHERS.items():
        if first.startswith(start):
            raise ValueError(f"{path} is {what}")
    if b"\r" in first.strip():
        raise bad_line(path, 1, "holds a carriage return. Save the file with Unix line endings.")
    if not (header := _HEADER.fullmatch(first)):  # GloVe's files have none
        yield from _text(path, enumerate(chain([first], lines), start=1), 0)
        return
    count, width, second, found = int(header[1]), int(header[2]), next(lines, b""), 0
    if _numbers_in(second) >= min(width, 2):  # a binary vector hardly ever ends like this
        entries = _text(path, enumerate(chain([second], lines), start=2), width)
    else:
        entries = _binary(chain([second], lines), 4 * width)
    for entry in entries:
        found += 1
        yield entry
    if found != count:
        raise ValueError(
            f"{path} has {found:,} vectors, but its first line promises {count:,}. "
            "Is it incomplete?"
        )


def _text(path: Path, lines: Iterable[tuple[int, bytes]], width: int) -> Iterator[Entry]:
    for number, line in lines:
        if not line.strip():
            continue
        width = width or max(1, _numbers_in(line))
        word, *numbers = line.strip().rsplit(None, width)  # a few of GloVe's words have spaces
        if line[:1].isspace() and len(numbers) == width - 1:  # The word is white space itself.
            word, numbers = line[:1], [word, *numbers]
        try:
            if len(numbers) != width or _ENDS_IN_NUMBER.search(word):
                raise ValueError
            yield word, np.array(numbers, "<f4").tobytes()
        except ValueError:
            problem = f"is not a word and {width} numbers. Give GloVe, word2vec or .vec vectors."
            raise bad_line(path, number, problem) from None


def _numbers_in(line: bytes) -> int:
    """How many end this line. The word before them may be a number too, or hold spaces."""
    fields = line.split()
    if not (line[:1].isspace() and line[1:2].isspace()):  # Otherwise the word is white space.
        fields = fields[1:]
    return len(list(takewhile(_NUMBER.fullmatch, reversed(fields))))


def _binary(pieces: Iterable[bytes], size: int) -> Iterator[Entry]:
    """Each is a word, a space and `size` bytes, and perhaps a line break."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while 0 <= (space := _end_of_word(held)) < len(held) - size:
            yield bytes(held[:space].lstrip(b"\n")), bytes(held[space + 1 : space + 1 + size])
            del held[: space + 1 + size]


def _end_of_word(entry: bytearray) -> int:
    """The first space, or the second if the word is a space itself."""
    space = entry.find(b" ")
    return space + entry.startswith((b"  ", b"\n  "))
