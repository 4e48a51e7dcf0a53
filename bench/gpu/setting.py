"""The device, model and text that every step uses."""

import random
import string
import sys
from dataclasses import dataclass
from itertools import accumulate, cycle, islice
from pathlib import Path

import torch
import triton

from flash_elmo import backends, seeded
from flash_elmo.backends.base import Backend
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
        sentences = cycle(read_sample(self.text, 100_000) if self.text else sample())
        if self.rehearsal:
            return [[sentence[:2] for sentence in islice(sentences, min(size, 3))]]
        return [list(islice(sentences, size)) for _ in range(count)]

    def wait(self) -> None:
        if not self.rehearsal:
            torch.cuda.synchronize()


def sample(count: int = 2000) -> Batch:
    """Made-up sentences, with about the lengths and word repetition of English web text."""
    rng, ranks = random.Random(0), range(1, 20_001)
    sizes = (1 + rank.bit_length() // 2 if rank % 200 else 40 for rank in ranks)  # a few are URLs
    words = ["".join(rng.choices(string.ascii_lowercase, k=size)) for size in sizes]
    odds = list(accumulate(rank**-1.05 for rank in ranks))
    lengths = (1 + int(rng.gammavariate(1.4, 8.6)) for _ in range(count))
    return [rng.choices(words, cum_weights=odds, k=length) for length in lengths]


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
