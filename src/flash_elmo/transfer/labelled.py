"""A labelled file's examples, and the kind of task that their labels make."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..characters import TokenLists
from ..files.lines import bad_line, name_of
from ..formats.inputs import Input
from ..formats.records import Record
from .numeric import are_plainly_scores, numbers_in
from .schemes import CLASSES, OUTSIDE, PREFIXED, SCORES, SPANS, TAGS, class_of, kind_of_tags

_SHORTEST_PROTEIN = 15  # A shorter peptide may be as long as its class's name by chance.


class Example(NamedTuple):
    tokens: list[str]
    labels: list[str]  # one for each token, or one for the whole text. A score is text too.
    lines: list[int]  # where each label stands
    pair: list[str] | None = None  # the tokens of a second text

    @property
    def texts(self) -> TokenLists:
        return [self.tokens] if self.pair is None else [self.tokens, self.pair]

    @staticmethod
    def of(record: Record) -> "Example":
        pair = record.pair.tokens if record.pair else None
        return Example(record.tokens, record.labels or [], list(record.lines), pair)


def texts_of(examples: Iterable[Example]) -> TokenLists:
    """What the biLM reads. A pair's second text follows its first."""
    return [tokens for example in examples for tokens in example.texts]


class Labelled(NamedTuple):
    """A file's examples, before labels of whole texts are taken as classes or as scores."""

    path: Path  # of the file that holds the labels
    examples: list[Example]
    kind_of_tags: str | None  # None if each text has one label

    def whole_labels(self) -> list[str]:
        return [] if self.kind_of_tags else [example.labels[0] for example in self.examples]

    def typed(self, label_type: str | None = None) -> tuple[str, list[Example]]:
        """The kind of task, and the examples. Without `label_type`, plain scores are refused."""
        path, examples, kind = self.path, self.examples, self.kind_of_tags or CLASSES
        if label_type == SCORES:
            return SCORES, self._with_scores()
        if label_type is None and are_plainly_scores(labels := self.whole_labels()):
            raise ValueError(
                f"The labels in {name_of(path)} seem to be scores, with {len(set(labels)):,} "
                "different values. Add --label-type scores to fit a regression, or "
                "--label-type classes if each value is a class."
            )
        if kind == CLASSES:
            _require_no_joined_tags(path, examples)
            _require_no_labels_of_residues(path, examples)
        if kind == SPANS:
            _require_one_scheme(path, examples)
        if kind != TAGS:  # some sets of tags do tell letter case apart
            _require_one_spelling(path, kind, examples)
        return kind, examples

    def _with_scores(self) -> list[Example]:
        if self.kind_of_tags:
            raise ValueError(
                f"{name_of(self.path)} has a tag for each token, but a regression needs one score "
                "for each text."
            )
        scored = []
        for example, value in zip(self.examples, numbers_in(self.whole_labels()), strict=True):
            if value is None:
                problem = (
                    f"has the label {example.labels[0][:60]!r}, but a score must be a finite "
                    "number, with no unit and no comma that could separate thousands. Correct "
                    "the row or remove it, or check --label-column."
                )
                raise bad_line(self.path, example.lines[0], problem)
            scored.append(example._replace(labels=[repr(value)]))
        return scored


def read_labelled(source: Input, labels: Path | None = None) -> Labelled:
    """`labels` is the file of --labels, which is for proteins."""
    is_joined = labels is not None and takes_labels(source)
    if source.kind() == "fasta" and labels is None:
        raise ValueError(
            f"{name_of(source.path)} is FASTA, which has no labels. Add --labels with a table that "
            "has the columns id and label, or with FASTA that has a label for each residue."
        )
    path = labels if labels and is_joined else source.path
    examples: list[Example] = []
    has_tags = False
    for record in source.with_labels(path) if is_joined else source.examples():
        if examples and has_tags != (record.rows is not None):
            raise bad_line(path, record.lines[0], "mixes tags with labels of whole texts.")
        has_tags = record.rows is not None
        if has_tags and record.pair:
            raise bad_line(path, record.lines[0], "has tags, but a pair takes one label.")
        examples.append(Example.of(record))
    if not examples:
        raise ValueError(f"{name_of(source.path)} has no examples.")
    if not has_tags:
        return Labelled(path, examples, None)
    # Residues' labels such as I, O and M only look like the tags of spans.
    kind = TAGS if is_joined else kind_of_tags(Counter(tag for tag, _ in _labels(examples)))
    return Labelled(path, examples, kind)


def takes_labels(source: Input) -> bool:
    """Whether this file's proteins have ids, by which --labels can be joined to them."""
    return source.is_protein and source.has_ids


def _require_no_joined_tags(path: Path, examples: list[Example]) -> None:
    """Tags in one string, such as "B-PER O" or "['DET', 'NOUN']", would pass for a class."""
    rows = [(x, _parts(x.labels[0])) for x in examples if len(x.tokens) > 1]
    marking = [x for x, parts in rows if len(parts) > 1 and all(map(_marks_span, parts))]
    aligned = [x for x, parts in rows if len(parts) == len(x.tokens)]
    if len({len(x.tokens) for x in aligned}) < 2:  # as with "very good" for texts of two words
        aligned = []
    if 2 * len(found := max(marking, aligned, key=len)) > len(rows):
        raise bad_line(
            path,
            found[0].lines[0],
            f"has the tags {found[0].labels[0][:60]!r} in one string. Give lists of tokens and of "
            "tags in JSON Lines, or CoNLL. If that is one class, join its words with underscores.",
        )


def _require_no_labels_of_residues(path: Path, examples: list[Example]) -> None:
    """A string such as CCHHHEE beside each protein would pass for a class of its own."""
    aligned = [x for x in examples if len(x.labels[0]) == len(x.tokens) >= _SHORTEST_PROTEIN]
    if 2 * len(aligned) > len(examples) and all(len(t) == 1 for t in aligned[0].tokens):
        raise bad_line(
            path,
            aligned[0].lines[0],
            "has a label for each residue in one cell. Give such labels to --labels as FASTA, "
            "with the ids of the proteins.",
        )


def _parts(label: str) -> list[str]:
    parts = label.split() if " " in label else re.split("[,;|]", label)
    return [part.strip("[]'\",") for part in parts]


def _marks_span(tag: str) -> bool:
    return tag in (OUTSIDE, "B", "I") or bool(PREFIXED.fullmatch(tag))


def _require_one_scheme(path: Path, examples: list[Example]) -> None:
    if any(PREFIXED.fullmatch(tag.upper()) for tag, _ in _labels(examples)):
        for tag, number in _labels(examples):
            if tag != OUTSIDE and not PREFIXED.fullmatch(tag):
                problem = f"has the tag {tag!r} among the tags of spans, such as O and B-PER."
                raise bad_line(path, number, problem)


def _require_one_spelling(path: Path, kind: str, examples: list[Example]) -> None:
    spellings: dict[str, str] = {}
    for whole, number in _labels(examples):
        label = class_of(kind, whole)
        if (first := spellings.setdefault(label.casefold(), label)) != label:
            raise bad_line(path, number, f"has the label {label!r}, but an earlier has {first!r}.")


def _labels(examples: list[Example]) -> Iterator[tuple[str, int]]:
    return chain.from_iterable(zip(x.labels, x.lines, strict=True) for x in examples)
