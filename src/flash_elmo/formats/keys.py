"""Keys that users chose, which name the outputs and so must be distinct."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from ..files.lines import bad_line
from .records import Record

MAX_ID_CHARACTERS = 10_000  # at four bytes each, a zip member's name still fits


def with_distinct_keys(path: Path, records: Iterable[Record], advice: str) -> Iterator[Record]:
    """Refuse an empty, overlong or repeated key. They are kept on disk, so memory does not grow."""
    import sqlite3

    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER)")
        for record in records:
            key, number = record.key, record.lines[0]
            if not key:
                raise bad_line(path, number, f"has no id. {advice}")
            if len(key) > MAX_ID_CHARACTERS:
                problem = f"has an id of over {MAX_ID_CHARACTERS:,} characters. {advice}"
                raise bad_line(path, number, problem)
            try:
                seen.execute("INSERT INTO ids VALUES (?, ?)", [key, number])
            except sqlite3.IntegrityError:
                (first,) = seen.execute("SELECT line FROM ids WHERE id = ?", [key]).fetchone()
                problem = f"repeats the id {key!r} of line {first}. {advice}"
                raise bad_line(path, number, problem) from None
            except sqlite3.OperationalError as error:
                raise OSError(
                    f"Cannot keep the ids in the temporary folder: {error}. "
                    "Free some room there, or set TMPDIR to another folder."
                ) from None
            yield record
