"""The numbered lines of a UTF-8 file that may be compressed, and errors that name a line."""

import io
import re
import sys
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, AnyStr, Literal, TypeVar

T = TypeVar("T")
Lines = Iterator[tuple[int, str]]

STANDARD_INPUT = Path("-")
MAX_LINE_CHARACTERS = 1_000_000
MAX_TOKENS = 250_000  # in one record: 3 GB of vectors at the published width
NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# How gzip, bzip2, xz and Zstandard start. A text too may start with bzip2's first letters.
_COMPRESSED = re.compile(rb"\x1f\x8b|BZh[1-9](1AY&SY|\x17rE8P\x90)|\xfd7zXZ|\(\xb5/\xfd")
_BINARY = {
    "PK\3\4": "a zip archive, such as an NPZ or Excel file. Unpack it, or save its table as CSV.",
    "[^\0]+\0.*ustar": "a tar archive. Unpack it, and give the files in it.",
    "\udc89HDF": "an HDF5 file, not text.",
    "PAR1": "a Parquet file. Save its table as CSV or JSON Lines.",
}


def name_of(path: Path) -> str:
    return "Standard input" if path == STANDARD_INPUT else str(path)


def bad_line(path: Path, number: int, problem: str) -> ValueError:
    return ValueError(f"{name_of(path)}, line {number}, {problem}")


def check_length(tokens: Sized, path: Path, number: int) -> None:
    if len(tokens) > MAX_TOKENS:
        raise bad_line(
            path, number, f"takes a sequence past {MAX_TOKENS:,} tokens. Cut it into shorter ones."
        )


def read_lines(path: Path, strip: bool = True) -> Lines:
    """Each line's number from 1, and its text, by default without the white space around it."""
    return cleaned(raw_lines(path), strip)


def cleaned(lines: Lines, strip: bool = True) -> Lines:
    """The lines without byte-order marks, and by default without the white space around them."""
    for number, line in lines:
        # Files that were joined end to end have a byte-order mark where each began.
        line = line.removeprefix("\ufeff")
        yield number, line.strip() if strip else line


def raw_lines(path: Path) -> Lines:
    """Each line with its end. Joined, they are what `read_text(encoding="utf-8-sig")` gives."""
    with unpacked(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: next_line(file, path), ""), start=1):
            if NOT_TEXT.search(line):
                raise _not_text(path, number, line)
            if len(line.rstrip("\n")) > MAX_LINE_CHARACTERS:
                raise bad_line(
                    path,
                    number,
                    f"is longer than {MAX_LINE_CHARACTERS:,} characters. Cut it into shorter ones.",
                )
            yield number, line


def peek(items: Iterator[T], count: int = 100) -> tuple[list[T], Iterator[T]]:
    """The first items, and an iterator over all of them. This lets a pipe be read only once."""
    first = list(islice(items, count))
    return first, chain(first, items)


@contextmanager
def unpacked(path: Path, mode: Literal["rt", "rb"], **decoding: Any) -> Iterator[IO[Any]]:
    """Open a file that may be compressed."""
    is_file = path != STANDARD_INPUT
    if is_file and path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    with (
        open(path if is_file else sys.stdin.fileno(), "rb", closefd=is_file) as named,
        # xopen would trust a name, but browsers unpack a download and leave its .gz on.
        open(named.fileno(), "rb", closefd=False) as raw,
    ):
        if _COMPRESSED.match(raw.peek(10)):
            from xopen import xopen  # Import it only here, since that is slow.

            file: IO[Any] = xopen(raw, mode, threads=0, **decoding)
        else:
            file = io.TextIOWrapper(raw, **decoding) if mode == "rt" else raw
        with file:
            yield file


def next_line(file: IO[AnyStr], path: Path) -> AnyStr:
    """The next line, or the next part of one that is too long."""
    try:
        return file.readline(MAX_LINE_CHARACTERS + 1)
    except Exception as error:  # each decompressor has errors of its own
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise ValueError(
            f"{name_of(path)} is a damaged or incomplete compressed file ({error}). Replace it."
        ) from None


def _not_text(path: Path, number: int, line: str) -> ValueError:
    for start, what in _BINARY.items():
        if number == 1 and re.match(start, line):
            return ValueError(f"{name_of(path)} is {what}")
    return bad_line(path, number, "is not UTF-8 text. Save it as UTF-8.")
