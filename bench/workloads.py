"""The work that is timed: fixed samples, in parts, so that the contenders can take turns."""

import random
from typing import NamedTuple

from . import contenders
from .contenders import Batch

ALONE, BATCH_32, BATCH_64 = "one at a time", "batch 32", "batch 64"
CORPUS, PROTEINS = "whole corpus", "proteins"
FINE_TUNING = "fine-tuning"
NAMES = (ALONE, BATCH_64, CORPUS, PROTEINS)
PARTS = {ALONE: 3, BATCH_32: 2, BATCH_64: 3, CORPUS: 2, PROTEINS: 1}
_PROTEIN_LENGTHS = (100, 130, 170, 210, 250, 300, 350, 420, 500, 650, 900)


class Part(NamedTuple):
    calls: list[Batch]
    cold: bool  # whether it starts with empty caches and a zero state


def takes_part(name: str, workload: str, part: int) -> bool:
    """A module has no way to take a whole corpus but in batches, which are timed already."""
    if workload == CORPUS:
        absent = contenders.ALLENNLP, contenders.DROP_IN, contenders.OURS_BF16
        return name not in absent and (name not in contenders.FP32_PEERS or part == 0)
    absent = contenders.TORCH, contenders.DROP_IN, contenders.OURS_BF16
    return workload != PROTEINS or name not in absent


def part_of(workload: str, part: int, text: Batch, quick: bool, name: str = "") -> Part:
    if workload == CORPUS:
        return Part([text], cold=True)
    if workload == PROTEINS:
        rng = random.Random(0)
        # Cutting each to an eighth keeps the share of padding, and saves AllenNLP minutes.
        cut = 8 if quick or name == contenders.ALLENNLP else 1
        lengths = [length // cut for length in _PROTEIN_LENGTHS]
        return Part([[rng.choices("ACDEFGHIKLMNPQRSTVWY", k=n) for n in lengths]], cold=True)
    size, every = {ALONE: (1, 67), BATCH_32: (32, 21), BATCH_64: (64, 11)}[workload]
    calls = [text[start : start + size] for start in range(0, len(text), size * every)]
    return Part(calls[part :: PARTS[workload]], cold=part == 0)
