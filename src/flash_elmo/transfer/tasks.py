"""A task's examples for training and for choosing the epoch."""

import random
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..files.lines import name_of
from ..formats.inputs import Input
from .labelled import Example, read_labelled, texts_of
from .schemes import CLASSES, SCORES, class_of


class Task(NamedTuple):
    kind: str
    train: list[Example]
    dev: list[Example]

    @property
    def has_pairs(self) -> bool:
        return self.train[0].pair is not None

    def labels(self) -> list[str]:
        return [] if self.kind == SCORES else sorted(_labels(self.train))

    def words(self) -> list[str]:
        """Those that get an embedding of their own."""
        counts = Counter(token.lower() for tokens in texts_of(self.train) for token in tokens)
        return sorted(word for word, count in counts.items() if count > 1)


def read_task(train: Input, dev: Input | None, table: Path | None = None) -> Task:
    """Without a development file, a fixed tenth of the training file is one."""
    (kind, examples), name = read_labelled(train, table), name_of(train.path)
    if len(_labels(examples)) < 2 or len(examples) < 2:
        raise ValueError(f"{name} needs at least two examples and two different labels.")
    if dev is not None:
        return Task(kind, examples, read_like(dev, table, name, kind, _labels(examples)))
    random.Random(0).shuffle(examples)
    count = max(1, len(examples) // 10)
    held, rest = examples[:count], examples[count:]
    known = _labels(rest)  # a label that was wholly held out could never be predicted
    if spare := [x for x in held if known.issuperset(x.labels)]:
        return Task(kind, rest + [x for x in held if not known.issuperset(x.labels)], spare)
    warnings.warn(
        f"{name} is too small to hold examples out, so its score is on some that it trains on. "
        "Add --dev for a true score.",
        stacklevel=2,
    )
    return Task(kind, examples, held)


def read_like(
    source: Input, table: Path | None, name: str, kind: str, labels: Iterable[str]
) -> list[Example]:
    """Examples on which to score the task called `name`, which has this kind and these labels."""
    (own, examples), file = read_labelled(source, table), name_of(source.path)
    if (own == CLASSES) != (kind == CLASSES):
        both = ["classes" if x == CLASSES else "tags" for x in (kind, own)]
        raise ValueError(f"{name} has {both[0]}, but {file} has {both[1]}.")
    known, found = ({class_of(kind, x) for x in some} for some in (labels, _labels(examples)))
    if unseen := sorted(found - known):
        hint = " Is --label-column right?" if found.isdisjoint(known) else ""
        warnings.warn(f"{file} has labels that {name} lacks: {unseen[:9]}.{hint}", stacklevel=2)
    return examples


def _labels(examples: list[Example]) -> set[str]:
    return {label for example in examples for label in example.labels}
