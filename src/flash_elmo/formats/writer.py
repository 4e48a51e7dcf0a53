"""What the output formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..files.destination import check_free
from ..layout import Layout

# An output is marked with the oldest version that can hold it. Version 2 has offsets, chosen words
# and matrices, version 3 has HDF5's `token_lengths`, and version 4 has each vector's target.
FORMAT_VERSION = 4
OTHER_KEY = (
    "Choose another id with --id and --split-char, or write Parquet, or add --pool mean --matrix."
)

Description = dict[str, Any]  # the model, input and settings that an output was made from
Arrays = Iterable[tuple[int, np.ndarray]]  # each with its record's place in a part, in any order


class Entry(NamedTuple):
    """What an output needs of a record."""

    key: str
    tokens: list[str]
    offsets: list[tuple[int, int]] | None = None  # of each token, in a text file or in its cell
    places: list[int] | None = None  # of the tokens whose vectors are kept, unless all are
    targets: list[str] | None = None  # the word or lemma that each of those is a use of

    @property
    def size(self) -> int:
        return len(self.tokens if self.places is None else self.places)

    def notes(self) -> dict[str, np.ndarray]:
        """The places, offsets and targets that go with the vectors, one for each."""
        notes = {} if self.places is None else {"places": np.array(self.places, "<i8")}
        if self.offsets is not None:
            offsets = np.array(self.offsets, "<i8").reshape(-1, 2)
            notes["offsets"] = offsets[notes.get("places", slice(None))]
        if self.targets is not None:
            notes["targets"] = np.array(self.targets, str)
        return notes


class Part(NamedTuple):
    """Successive records, which are embedded and written together."""

    number: int
    first: int  # how many records come before these
    records: list[Entry]


@dataclass(frozen=True)
class Writer(ABC):
    """Builds an output at `path`, a part at a time, with any notes of its own in `folder`.

    A writer keeps nothing in memory between calls, and `write` and `finish` may be cut short at
    any point and called again. That is what lets another process resume. After `start`, several
    processes may write parts at once, in any order, and the output's bytes are the same.
    """

    FIRST_FILE: ClassVar[str] = ""  # of an output that is a folder: the one with the description
    SHARES_ONE_FILE: ClassVar[bool] = False  # whether every part is written into the same file

    folder: Path
    layout: Layout
    description: Description

    @property
    def path(self) -> Path:
        return self.folder / "output"

    @staticmethod
    def check_output(path: Path, force: bool) -> None:
        """Refuse a place that the finished output could not take."""
        check_free(path, force)

    @staticmethod
    @abstractmethod
    def check_key(key: str) -> None:
        """Refuse a key that would not read back as itself."""

    @staticmethod
    @abstractmethod
    def read_description(path: Path) -> Description:
        """What a finished output says of itself. Raises OSError or ValueError for other files."""

    @abstractmethod
    def start(self, parts: Iterable[Part]) -> None:
        """Do what must come before any part is written. Reading `parts` takes time."""

    def resume(self, parts: Iterable[Part]) -> None:  # noqa: B027
        """Add whatever an earlier release's `start` left out."""

    @abstractmethod
    def write(self, part: Part, arrays: Arrays) -> None:
        """Return once the part is on the disk."""

    @abstractmethod
    def finish(self, parts: int) -> None: ...
