"""How often a model gives the grammatical sentence of BLiMP's pairs the higher probability."""

import csv
from pathlib import Path

import numpy as np

from flash_elmo.model import Model

from ..pages import table
from .command import run

# From raw_results/summary/models_summary.jsonl in github.com/alexwarstadt/blimp, at 3e56b06.
_PEERS = "5-gram", "LSTM", "GPT-2"
_PUBLISHED = {
    "all": (61.2, 69.8, 83.0),
    "anaphor_agreement": (47.9, 91.7, 99.3),
    "argument_structure": (71.9, 73.2, 81.8),
    "binding": (64.4, 73.5, 80.9),
    "control_raising": (68.5, 67.0, 81.9),
    "determiner_noun_agreement": (70.1, 85.4, 95.8),
    "ellipsis": (36.9, 67.6, 89.3),
    "filler_gap_dependency": (60.2, 73.9, 81.3),
    "irregular_forms": (79.5, 89.1, 91.9),
    "island_effects": (57.2, 46.6, 72.7),
    "npi_licensing": (45.5, 51.7, 76.8),
    "quantifiers": (53.5, 64.5, 79.0),
    "subject_verb_agreement": (60.3, 80.1, 86.4),
}
_COUNTED_UNDER = {"s-selection": "argument_structure"}  # as in that summary


def log_probabilities(model: Model, texts: list[str]) -> np.ndarray:
    """Each text's forward and backward log-probability, and their sum."""
    scores = model.score(texts, tokenize=True, progress=True)
    return np.array([(x.forward, x.backward, x.forward + x.backward) for x in scores])


def markdown(model: Model, name: str, data: Path) -> str:
    with (data / "blimp/pairs.tsv").open(encoding="utf-8", newline="") as file:
        pairs = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    good, bad = (log_probabilities(model, [x[side] for x in pairs]) for side in ("good", "bad"))
    phenomena = [_COUNTED_UNDER.get(x["phenomenon"], x["phenomenon"]) for x in pairs]
    rows = []
    for phenomenon, published in _PUBLISHED.items():
        if len(right := (good > bad)[[phenomenon in ("all", x) for x in phenomena]]):
            figures = (f"{x:.1f}" for x in (*100 * right.mean(axis=0), *published))
            rows.append([phenomenon.replace("_", " "), f"{len(right):,}", *figures])
    own = [f"{name}, {direction}" for direction in ("forward", "backward", "both")]
    return table(["accuracy", "pairs", *own, *_PEERS], rows)


if __name__ == "__main__":
    run("blimp", __doc__, markdown)
