"""What every reader starts from: UTF-8 lines, perhaps gzipped, from a file or standard input."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

STANDARD_INPUT = Path("-")
MAX_LINE_CHARACTERS = 1_000_000
MAX_TOKENS = 250_000  # in one record: 3 GB of vectors at the published width
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")


class Record(NamedTuple):
    """A sentence or a protein, and the name of its vectors in the output."""

    key: str
    tokens: list[str]


def name_of(path: Path) -> str:
    return "Standard input" if path == STANDARD_INPUT else str(path)


def bad_line(path: Path, number: int, problem: str) -> ValueError:
    return ValueError(f"{name_of(path)}, line {number}, {problem}")


def check_length(tokens: Sized, path: Path, number: int) -> None:
    if len(tokens) > MAX_TOKENS:
        raise bad_line(
            path, number, f"takes a sequence past {MAX_TOKENS:,} tokens. Cut it into shorter ones."
        )


def read_lines(path: Path, strip: bool = True) -> Iterator[tuple[int, str]]:
    """Each line's number from 1, and its text, by default without the white space around it."""
    with _open_text(path) as file:
        lines = iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), "")
        for number, line in enumerate(lines, start=1):
            if _NOT_TEXT.search(line):
                raise bad_line(path, number, "is not UTF-8 text. Save it as UTF-8.")
            if len(line.rstrip("\n")) > MAX_LINE_CHARACTERS:
                raise bad_line(
                    path,
                    number,
                    f"is longer than {MAX_LINE_CHARACTERS:,} characters. Cut it into shorter ones.",
                )
            # Files that were joined end to end have a byte-order mark where each began.
            line = line.removeprefix("\ufeff")
            yield number, line.strip() if strip else line


@contextmanager
def _open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    is_file = path != STANDARD_INPUT
    with open(path if is_file else sys.stdin.fileno(), "rb", closefd=is_file) as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            with io.TextIOWrapper(stream, encoding="utf-8", errors="surrogateescape") as text:
                yield text
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{name_of(path)} is a damaged or incomplete gzip file ({error}). Replace it."
            ) from None
