"""A task's examples for training and for choosing the epoch."""

import random
import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from ..files.lines import name_of
from ..formats.inputs import Input
from .labelled import Example, Labelled, read_labelled, texts_of
from .numeric import are_plainly_scores, numbers_in
from .schemes import CLASSES, LABEL_TYPES, SCORES, class_of

TaskFiles = tuple[Input, Input | None]  # for training and for development
_NO_LABEL = "-"  # In SNLI and MultiNLI, it marks a pair on which the annotators did not agree.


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


def read_tasks(
    files: list[TaskFiles],
    labels: Path | None = None,
    label_types: Sequence[str] = (),
    dev_labels: Path | None = None,
) -> list[Task]:
    """`label_types` has one for all the tasks, one for each, or none."""
    found = [read_labelled(train, labels) for train, _ in files]
    types = _types_of(found, label_types)
    return [
        _task(name_of(train.path), *labelled.typed(label_type), dev, dev_labels or labels)
        for (train, dev), labelled, label_type in zip(files, found, types, strict=True)
    ]


def _types_of(tasks: list[Labelled], given: Sequence[str]) -> Sequence[str | None]:
    """One "scores" for several tasks means those that plainly have scores.

    If none has, it means the first whose labels are all numbers.
    """
    if len(given) == len(tasks):
        return given
    if len(given) > 1:
        raise ValueError(f"--label-type has {len(given)} types, but {len(tasks)} tasks are given.")
    if SCORES not in given:
        return [given[0] if given else None] * len(tasks)
    columns = [task.whole_labels() for task in tasks]
    plain = [i for i, labels in enumerate(columns) if are_plainly_scores(labels)]
    numeric = [i for i, labels in enumerate(columns) if labels and None not in numbers_in(labels)]
    scored = plain or numeric[:1] or [0]
    return [SCORES if i in scored else CLASSES for i in range(len(tasks))]


def _task(
    name: str, kind: str, examples: list[Example], dev: Input | None, labels: Path | None
) -> Task:
    """Without a development file, a fixed tenth of the training file is one."""
    examples = _without_unlabelled(name, examples, _labels(examples))
    if len(_labels(examples)) < 2 or len(examples) < 2:
        raise ValueError(f"{name} needs at least two examples and two different labels.")
    if dev is not None:
        return Task(kind, examples, read_like(dev, labels, name, kind, _labels(examples)))
    random.Random(0).shuffle(examples)
    count = max(1, len(examples) // 10)
    held, rest = examples[:count], examples[count:]
    if kind == SCORES:
        return Task(kind, rest, held)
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
    source: Input, table: Path | None, name: str, kind: str, labels: Collection[str]
) -> list[Example]:
    """Examples on which to score the task called `name`, which has this kind and these labels."""
    labelled, file = read_labelled(source, table), name_of(source.path)
    if (labelled.kind_of_tags is None) != (kind in LABEL_TYPES):
        both = (kind, "tags") if kind in LABEL_TYPES else ("tags", CLASSES)
        raise ValueError(f"{name} has {both[0]}, but {file} has {both[1]}.")
    if kind == SCORES:
        return labelled.typed(SCORES)[1]
    examples = _without_unlabelled(file, labelled.typed(CLASSES)[1], set(labels))
    known, found = ({class_of(kind, x) for x in some} for some in (labels, _labels(examples)))
    if unseen := sorted(found - known):
        hint = " Is --label-column right?" if found.isdisjoint(known) else ""
        warnings.warn(f"{file} has labels that {name} lacks: {unseen[:9]}.{hint}", stacklevel=2)
    return examples


def _without_unlabelled(name: str, examples: list[Example], classes: set[str]) -> list[Example]:
    """A dash is a real label, except among pairs with two other classes, neither of them +."""
    if examples[0].pair is None or len(classes - {_NO_LABEL}) < 2 or "+" in classes:
        return examples
    kept = [example for example in examples if example.labels != [_NO_LABEL]]
    if not kept:
        raise ValueError(f"{name} has only the label {_NO_LABEL}, which means that there is none.")
    if count := len(examples) - len(kept):
        warnings.warn(
            f"Left out {count:,} of the {len(examples):,} rows of {name}, whose label {_NO_LABEL} "
            "means that they have none.",
            stacklevel=2,
        )
    return kept


def _labels(examples: list[Example]) -> set[str]:
    return {label for example in examples for label in example.labels}
