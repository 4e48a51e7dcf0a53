"""The device, model and text that every step uses."""

import sys
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import torch
import triton

from flash_elmo import backends
from flash_elmo.backends.base import Backend
from flash_elmo.checkpoints import seeded
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sample

Batch = list[list[str]]
_TINY = seeded.Shape(24, 12, 1, 4, ((1, 8), (2, 8)))


@dataclass
class Setting:
    device: str
    folder: Path
    text: Path | None

    @property
    def rehearsal(self) -> bool:
        return self.device == "cpu"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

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

    def wait(self) -> None:
        if not self.rehearsal:
            torch.cuda.synchronize()


def prepare(setting: Setting) -> str | None:
    """Describe the machine, and write the checkpoint. A message means failure."""
    print(
        f"Python {sys.version.split()[0]}, torch {torch.__version__}, Triton {triton.__version__}"
    )
    if setting.rehearsal:
        print("A rehearsal on the CPU: its timings mean nothing.")
    elif not torch.cuda.is_available():
        return "This torch sees no GPU. `make gpu-rehearsal` runs without one."
    else:
        print(torch.cuda.get_device_properties(0), "cuDNN", torch.backends.cudnn.version())
    (batch,) = setting.batches(64, 1)
    tokens = [token for sentence in batch for token in sentence]
    print(f"Text: {setting.text or 'the made-up sample'}. Its first batch has", end=" ")
    print(f"{len(batch)} sentences, {len(tokens)} tokens and {len(set(tokens))} distinct words.")
    seeded.write(setting.checkpoint, _TINY if setting.rehearsal else seeded.PUBLISHED["original"])
    return None
