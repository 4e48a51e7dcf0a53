"""Text with one record a line, perhaps after a label as fastText has it."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from ..files.lines import MAX_LINE_CHARACTERS, Lines, bad_line, check_length, read_lines
from .records import Record

SAMPLE = Path(__file__).parents[1] / "sample.txt"
FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")


def read_sentences(path: Path) -> Iterator[list[str]]:
    for number, line in read_lines(path):
        tokens = line.split()
        check_length(tokens, path, number)
        yield tokens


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


def read_text(path: Path, lines: Lines, unwrap: bool) -> Iterator[Record]:
    """Each line, or each paragraph of hard-wrapped lines, with its text still to be cut."""
    start = 0
    for is_wrapped, run in groupby(lines, key=lambda x: unwrap and not x[1].isspace()):
        for number, text in [_joined(path, run)] if is_wrapped else run:
            line = text.removeprefix("\ufeff")
            start += len(text)
            yield Record(
                str(number - 1), [], None, [number], line.rstrip("\n"), start=start - len(line)
            )


def read_fasttext(path: Path, lines: Lines, labelled: bool) -> Iterator[Record]:
    for number, line in lines:
        labels = FASTTEXT_LABEL.findall(line) if labelled else None
        if labels is not None and len(labels) != 1:
            if not line:
                continue
            raise bad_line(path, number, f"has {len(labels)} labels. Give it one __label__NAME.")
        yield Record(str(number - 1), [], labels, [number], FASTTEXT_LABEL.sub("", line))


def _joined(path: Path, lines: Lines) -> tuple[int, str]:
    first, text = next(lines)
    for _, line in lines:
        text += line
        if len(text) > MAX_LINE_CHARACTERS:
            raise bad_line(
                path,
                first,
                f"starts a paragraph of over {MAX_LINE_CHARACTERS:,} characters. "
                "Put blank lines between the paragraphs, or leave out --unwrap.",
            )
    return first, text
