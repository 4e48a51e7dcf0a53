"""The columns that flags such as --text-column choose."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..files.lines import name_of


class Columns(NamedTuple):
    """Each is a name, a number from 1, or None for the format's usual column."""

    text: str | None
    label: str | None
    labelled: bool  # whether labels are read at all
    pair: str | None = None  # of a second text, for which there is no usual column
    key: str | None = None  # of the rows' own ids, without which the rows are numbered


def plain(name: str) -> str:
    """A column's name, however it was typed."""
    return unicodedata.normalize("NFC", name).strip().strip('"').lower()


def position(path: Path, column: str, flag: str, names: Sequence[str]) -> int:
    """Where a column stands, from 0. A column without a name has an empty one in `names`."""
    if plain(column) and plain(column) in names:
        return names.index(plain(column))
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return int(column) - 1
    known = f"{listed(names)}, or " if any(names) else ""
    raise ValueError(
        f"{name_of(path)} has no column {column!r}. "
        f"Give {flag} {known}a number from 1 to {len(names)}."
    )


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:30] if name)
    return f"{shown} and {len(names) - 30:,} more" if len(names) > 30 else shown
