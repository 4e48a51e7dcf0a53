"""A task's examples, and how predictions for it are scored."""

import random
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from seqscore.scoring import score_label_sequences
from sklearn.metrics import accuracy_score

from ..formats.text import Tokenizer
from .labelled import SPANS, Example, read_labelled


class Task(NamedTuple):
    kind: str
    train: list[Example]
    dev: list[Example]

    @property
    def metric(self) -> str:
        return "span F1" if self.kind == SPANS else "accuracy"

    def labels(self) -> list[str]:
        return sorted({label for example in self.train for label in example.labels})

    def words(self) -> list[str]:
        """Those that get an embedding of their own."""
        counts = Counter(token.lower() for example in self.train for token in example.tokens)
        return sorted(word for word, count in counts.items() if count > 1)


def read_task(train: Path, dev: Path | None, tokenize: Tokenizer = str.split) -> Task:
    """Without a development file, a fixed tenth of the training file is one."""
    kind, examples = read_labelled(train, tokenize)
    labels = {label for example in examples for label in example.labels}
    if len(labels) < 2 or len(examples) < 2:
        raise ValueError(f"{train} needs at least two examples and two different labels.")
    if dev is None:
        random.Random(0).shuffle(examples)
        held = max(1, len(examples) // 10)
        return Task(kind, examples[held:], examples[:held])
    dev_kind, dev_examples = read_labelled(dev, tokenize)
    if dev_kind != kind:
        raise ValueError(f"{train} has {kind}, but {dev} has {dev_kind}.")
    spell = as_bio if kind == SPANS else list
    if unseen := {x for example in dev_examples for x in spell(example.labels)} - {
        *spell([*labels])
    }:
        warnings.warn(f"{dev} has labels that {train} lacks: {sorted(unseen)[:9]}.", stacklevel=2)
    return Task(kind, examples, dev_examples)


def score(kind: str, examples: list[Example], predicted: list[list[str]]) -> float:
    """From 0 to 1. Spans are read as the CoNLL shared tasks' scorer reads them."""
    right = [example.labels for example in examples]
    if kind == SPANS:
        found, wanted = ([as_bio(tags) for tags in side] for side in (predicted, right))
        return score_label_sequences(found, wanted, "BIO", repair="conlleval")[0].f1
    flat = ([label for labels in side for label in labels] for side in (right, predicted))
    return float(accuracy_score(*flat))


def as_bio(tags: list[str]) -> list[str]:
    return [re.sub("^E-", "I-", re.sub("^S-", "B-", tag)) for tag in tags]


def entities(kind: str, example: Example) -> list[range]:
    """Where the example's labelled spans are, if it has any."""
    found: list[range] = []
    tags = as_bio(example.labels) if kind == SPANS else []
    for i, tag in enumerate(tags):
        if i and tag.startswith("I-") and tags[i - 1][1:] == tag[1:]:
            found[-1] = range(found[-1].start, i + 1)
        elif tag != "O":
            found.append(range(i, i + 1))
    return found
