"""Runs `flash-elmo train` on a toy language."""

import json
import random

from flash_elmo.checkpoints import seeded
from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.cli import main
from flash_elmo.weights import tensors_of
from tests.command import write_text

SHAPE = seeded.Shape(24, 12, 1, 6, ((1, 6), (2, 10)))
NOISES = {"dog": "barked", "cat": "purred", "cow": "mooed", "owl": "hooted"}
SMALL = "--batch-size", "8", "--unroll", "6", "--learning-rate", "0.02"


def toy_language(count, seed=0, noises=NOISES):
    """Only the animal is a matter of chance, so the best perplexity is 4 ** (1 / 5)."""
    animals = random.Random(seed).choices(list(noises), k=count)
    return [["The", animal, noises[animal], "."] for animal in animals]


def prepare(folder, sentences):
    """The corpus, and the flag for a tiny shape."""
    (folder / "size.json").write_text(json.dumps(seeded.options(SHAPE)))
    return write_text(folder / "corpus.txt", sentences), "--size", folder / "size.json"


def arguments(out, *given):
    return ["train", "--out", str(out), *SMALL, *map(str, given)]


def train(out, *given):
    """The exit status."""
    return main(arguments(out, *given))


def trained(out, *given):
    assert train(out, *given) == 0
    return parameters(out)


def parameters(folder):
    return tensors_of(read_with_softmax(folder))
