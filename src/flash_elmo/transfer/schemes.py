"""The kinds of task, and the spans that a sentence's tags mark in any common scheme."""

import re
from collections import Counter
from typing import NamedTuple

# These are saved. RUNS are spans whose tags have no prefix, as in O LOC LOC O.
CLASSES, SCORES, TAGS, SPANS, RUNS = "classes", "scores", "tags", "spans", "runs"
LABEL_TYPES = CLASSES, SCORES  # the kinds that have one label for a whole text
OUTSIDE = "O"
PREFIXED = re.compile(r"([BIMELSUW])[-_](.+)")
_UNTYPED = "span"  # the label of what plain B and I mark
_OPENS, _CLOSES = "BSUW", "ELSUW"


class Span(NamedTuple):
    label: str
    tokens: range


def kind_of_tags(counts: Counter[str]) -> str:
    """One-letter tags are spans only in a scheme's own sets, since many others use such letters."""
    letters = set(counts)
    if letters <= set("BIMELSUWO") and any(set(x) <= letters for x in ("BI", "BO", "BES")):
        return SPANS
    if letters <= set("IO"):
        return SPANS
    prefixed = sum(n for tag, n in counts.items() if PREFIXED.fullmatch(tag.upper()))
    if prefixed and 2 * (prefixed + counts[OUTSIDE] + counts["o"]) > counts.total():
        return SPANS
    return RUNS if counts[OUTSIDE] == max(counts.values()) else TAGS


def parts_of(kind: str, tag: str) -> tuple[str, str]:
    """A tag's prefix, and the label of its span."""
    if found := PREFIXED.fullmatch(tag):
        return found[1], found[2]
    if kind == SPANS and tag in set("BIMELSUW"):
        return tag, _UNTYPED
    return "I", tag


def class_of(kind: str, label: str) -> str:
    """What a report counts this label or tag under."""
    return parts_of(kind, label)[1] if kind in (SPANS, RUNS) else label


def spans_of(kind: str, tags: list[str]) -> list[Span]:
    """As the CoNLL shared tasks' scorer reads them: a tag that continues no span opens one."""
    spans: list[Span] = []
    unfinished = None  # the label of the span that the next tag could continue
    for i, tag in enumerate(tags if kind in (SPANS, RUNS) else []):
        prefix, label = parts_of(kind, tag)
        if label == unfinished and prefix not in _OPENS and tag != OUTSIDE:
            spans[-1] = Span(label, range(spans[-1].tokens.start, i + 1))
        elif tag != OUTSIDE:
            spans.append(Span(label, range(i, i + 1)))
        unfinished = None if prefix in _CLOSES or tag == OUTSIDE else label
    return spans
