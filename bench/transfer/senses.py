"""Word senses on SemCor, by the nearest sense's mean vector in each layer, as in the ELMo paper."""

import gzip
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from tqdm import tqdm

from flash_elmo.batches import groups_of
from flash_elmo.model import Model

from ..pages import table
from .command import run

Word = tuple[str, str, np.ndarray]  # its lemma, its sense, and its vectors: (layers, width)
Senses = dict[str, dict[str, np.ndarray]]  # for each lemma and sense, the sum of its words' vectors
FIRST, _UNLABELLED = "1", "_"
_SENTENCES_AT_ONCE = 512


def labelled_words(model: Model, file: Path) -> Iterator[Word]:
    with gzip.open(file, "rt", encoding="utf-8") as lines:
        rows = groupby((line.split() for line in lines), key=bool)
        sentences = [list(sentence) for has_tokens, sentence in rows if has_tokens]
    for some in groups_of(tqdm(sentences, file.name, disable=None), _SENTENCES_AT_ONCE):
        embedded = model.embed([[token for token, _, _ in sentence] for sentence in some])
        for sentence, layers in zip(some, embedded, strict=True):
            for i, (_, lemma, sense) in enumerate(sentence):
                if sense != _UNLABELLED:
                    yield lemma, sense, layers[:, i]


def summed(words: Iterator[Word]) -> Senses:
    """A cosine is the same with a sum as with the mean."""
    senses: Senses = defaultdict(dict)
    for lemma, sense, vectors in words:
        senses[lemma][sense] = senses[lemma].get(sense, 0) + vectors
    return dict(senses)


def nearest(own: dict[str, np.ndarray], vectors: np.ndarray) -> list[str]:
    """For each layer, which of a lemma's senses has the greatest cosine with a word."""
    if not own:
        return [FIRST] * len(vectors)
    names, sums = list(own), np.stack(list(own.values()))
    closeness = (sums * vectors).sum(axis=2) / np.linalg.norm(sums, axis=2)
    return [names[i] for i in closeness.argmax(axis=0)]


def markdown(model: Model, name: str, data: Path) -> str:
    senses, right = summed(labelled_words(model, data / "semcor/train.conll.gz")), []
    for lemma, sense, vectors in labelled_words(model, data / "semcor/test.conll.gz"):
        right.append([x == sense for x in (FIRST, *nearest(senses.get(lemma, {}), vectors))])
    scores = [f"{100 * x:.1f}" for x in np.mean(right, axis=0)]
    layers = [f"layer {i}" for i in range(len(scores) - 1)]
    return table([f"accuracy on {len(right):,} words", "first sense", *layers], [[name, *scores]])


if __name__ == "__main__":
    run("senses", __doc__, markdown)
