"""Tokenised text: one sentence a line, with white space between tokens."""

import re
from collections.abc import Iterator
from pathlib import Path

SAMPLE = Path(__file__).parents[1] / "sample.txt"
MAX_LINE_CHARACTERS = 1_000_000
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


def read_sentences(path: Path) -> Iterator[list[str]]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), "")
        for number, line in enumerate(lines, start=1):
            if _NOT_TEXT.search(line):
                raise ValueError(f"{path}, line {number}, is not UTF-8 text. Save it as UTF-8.")
            if len(line.rstrip("\n")) > MAX_LINE_CHARACTERS:
                raise ValueError(
                    f"{path}, line {number}, is longer than {MAX_LINE_CHARACTERS:,} characters. "
                    "Put one sentence on each line."
                )
            yield line.split()


def read_sample(path: Path, max_tokens: int) -> list[list[str]]:
    """The file's first `max_tokens` tokens, as sentences."""
    sentences, left = [], max_tokens
    for sentence in filter(None, read_sentences(path)):
        sentences.append(sentence[:left])
        left -= len(sentences[-1])
        if not left:
            break
    if not sentences:
        raise ValueError(f"{path} has no tokens.")
    return sentences
