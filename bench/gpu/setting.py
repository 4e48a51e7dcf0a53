"""The model and text that every step uses."""

import os
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import torch

from flash_elmo import backends
from flash_elmo.backends.base import Backend
from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sample

Batch = list[list[str]]
_TINY = seeded.Shape(24, 12, 1, 4, ((1, 8), (2, 8)))


@dataclass
class Setting:
    rehearsal: bool
    folder: Path
    text: Path | None

    @property
    def checkpoint(self) -> Path:
        """An untrained model of the published size. The first step that needs it writes it."""
        if not (path := self.folder / "checkpoint").exists():
            unfinished = path.with_name(f"checkpoint-{os.getpid()}")
            seeded.write(unfinished, _TINY if self.rehearsal else seeded.PUBLISHED["original"])
            unfinished.rename(path)
        return path

    @property
    def files(self) -> tuple[Path, Path]:
        return self.checkpoint / "options.json", self.checkpoint / "weights.hdf5"

    def backend(self, precision: str) -> Backend:
        return backends.available(torch.device("cuda", 0), precision)[0]

    def batches(self, size: int, count: int) -> list[Batch]:
        """Successive batches of the text, unsorted."""
        sentences = cycle(read_sample(self.text, 100_000) if self.text else synthetic_text(2000))
        if self.rehearsal:
            return [[sentence[:2] for sentence in islice(sentences, min(size, 3))]]
        return [list(islice(sentences, size)) for _ in range(count)]
