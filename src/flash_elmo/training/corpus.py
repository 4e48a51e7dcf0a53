"""The training text as one ring of tokens on disk, which the rows of a batch go round."""

import tempfile
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..characters import END, START
from ..checkpoints.softmax import SPECIAL
from ..errors import writing_to
from ..files.mapping import mapped_or_read

_CHUNK = 1 << 20  # tokens
_HELD_OUT_EVERY, _HELD_OUT_MOST = 100, 1000  # sentences


class Corpus(NamedTuple):
    tokens: np.ndarray  # rows of `words`, with each sentence between its marks
    words: list[str]  # every distinct token, starting with SPECIAL
    counts: np.ndarray
    checksum: int

    def window(self, step: int, rows: int, steps: int) -> np.ndarray:
        """(2, steps + 1, rows): each direction's inputs, and one more token to predict.

        The rows start evenly spaced, and the backward direction goes round the other way.
        """
        size = len(self.tokens)
        forward = np.arange(rows) * size // rows + step * steps + np.arange(steps + 1)[:, None]
        return self.tokens[np.stack([forward, -1 - forward]) % size].astype(np.int64)

    def commonest(self, most: int) -> list[str]:
        """Words seen only once are left out, so that <UNK> has something to learn from.

        So are those with white space, which separates the words of a vocabulary's file.
        """
        order = np.argsort(-self.counts, kind="stable")
        order = order[(order >= len(SPECIAL)) & (self.counts[order] > 1)]
        words = (self.words[i] for i in order)
        return list(islice((word for word in words if word.split() == [word]), most))


def read_corpus(sentences: Iterable[list[str]], folder: Path) -> Corpus:
    """Only the distinct words stay in memory. The tokens go to a nameless file in `folder`."""
    rows = defaultdict(count(len(SPECIAL)).__next__, zip(SPECIAL, count()))
    counts, checksum = np.zeros(0, np.int64), 0
    with writing_to(folder), tempfile.TemporaryFile(dir=folder) as file:
        for chunk in _chunks([rows[word] for word in sentence] for sentence in sentences):
            file.write(chunk)
            checksum = zlib.crc32(chunk, checksum)
            counts = np.bincount(chunk, minlength=len(rows)) + np.pad(
                counts, (0, len(rows) - len(counts))
            )
        if not file.tell():
            raise ValueError("The corpus has no tokens.")
        file.flush()
        tokens = mapped_or_read(
            lambda: np.asarray(np.memmap(file, np.intc, "r")),
            lambda: np.fromfile(file, np.intc, offset=file.seek(0)),
        )
    return Corpus(tokens, list(rows), counts, zlib.crc32(" ".join(rows).encode(), checksum))


def hold_out(sentences: Iterable[list[str]], held: list[list[str]]) -> Iterator[list[str]]:
    """Move a sample of the sentences to `held`, and yield the rest."""
    for number, sentence in enumerate(sentences, start=1):
        if number % _HELD_OUT_EVERY == 0 and len(held) < _HELD_OUT_MOST:
            held.append(sentence)
        else:
            yield sentence


def _chunks(sentences: Iterable[list[int]]) -> Iterator["array[int]"]:
    chunk = array("i")
    for sentence in sentences:
        chunk.extend([START, *sentence, END])
        if len(chunk) >= _CHUNK:
            yield chunk
            chunk = array("i")
    if chunk:
        yield chunk
