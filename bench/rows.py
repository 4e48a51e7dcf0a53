"""What a part of `make bench` is given, and what it gives back.

A part is a file in bench/parts/ with a function `rows(setting)` that yields `Row`s, or else a
function `section(setting)` that returns Markdown. The first line of its docstring is the title of
its section on the page, and the rest says how it measures. A part that sets `ON_REQUEST = True`
runs only when it is named.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics.bench.markdown import median_and_range
from flash_elmo.diagnostics.measure import wait_for_idle_cores

Work = Callable[[], object]


class Row(NamedTuple):
    label: str
    values: list[float]  # one for each repetition
    style: str = ".2f"  # as for `format`

    def cells(self) -> list[str]:
        return [self.label, median_and_range(self.values, self.style)]


@dataclass
class Setting:
    text: list[list[str]]
    data: Path | None  # the folder of data sets that bench/transfer/README.md describes
    quick: bool  # whether to use tiny sizes, only to see that the part runs
    scratch: Path  # an empty folder for this part
    models: Path  # a folder that all the parts of a run share
    page: Path | None = None  # the one that is being rewritten

    @property
    def repeat(self) -> int:
        return 1 if self.quick else 3

    @property
    def original(self) -> Path:
        """The folder of an untrained model of the published size, or of a small one if quick."""
        size = "small" if self.quick else "original"
        if not (folder := self.models / size).exists():
            seeded.write(self.scratch / size, seeded.PUBLISHED[size])
            (self.scratch / size).rename(folder)  # Only a whole model gets the shared name.
        return folder

    @property
    def packed(self) -> Path:
        """The same model, packed in int8."""
        if not (path := self.models / "int8.h5").exists():
            pack = "pack", path, "--model", self.original, "--precision", "int8"
            subprocess.run([sys.executable, "-m", "flash_elmo", *pack], check=True)
        return path


def seconds(work: Work) -> float:
    wait_for_idle_cores()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_ratios(first: Work, second: Work, repeat: int, before: Work | None = None) -> list[float]:
    """The time of `first` divided by that of `second`, as they take turns. `before` is untimed."""

    def turn(work: Work) -> float:
        if before:
            before()
        return seconds(work)

    return [turn(first) / turn(second) for _ in range(repeat)]
