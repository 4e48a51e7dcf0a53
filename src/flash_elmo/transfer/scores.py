"""How right some predictions are, in all and for each class. Each figure is from 0 to 1."""

from typing import Any

from seqscore.scoring import score_label_sequences
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from .labelled import Example
from .schemes import OUTSIDE, RUNS, SPANS, spans_of

_FIGURES = "precision", "recall", "f1", "support"


def metric_of(kind: str) -> str:
    return "span F1" if kind in (SPANS, RUNS) else "accuracy"


def report(kind: str, examples: list[Example], predicted: list[list[str]]) -> dict[str, Any]:
    scorer = _of_spans if kind in (SPANS, RUNS) else _of_labels
    score, rows = scorer(kind, [example.labels for example in examples], predicted)
    classes = {name: dict(zip(_FIGURES, rows[name], strict=True)) for name in sorted(rows)}
    found = {"metric": metric_of(kind), "score": score, "examples": len(examples)}
    return found | {"classes": classes}


def _of_labels(kind: str, *sides: list[list[str]]) -> tuple[float, dict[str, Any]]:
    right, predicted = ([label for labels in side for label in labels] for side in sides)
    names = sorted({*right, *predicted})
    *rates, counts = precision_recall_fscore_support(
        right, predicted, labels=names, zero_division=0
    )
    rows = zip(*(x.tolist() for x in rates), map(int, counts), strict=True)
    return float(accuracy_score(right, predicted)), dict(zip(names, rows, strict=True))


def _of_spans(kind: str, *sides: list[list[str]]) -> tuple[float, dict[str, Any]]:
    right, predicted = ([_as_bio(kind, tags) for tags in side] for side in sides)
    total = score_label_sequences(predicted, right, "BIO", repair=None)[0]
    rows = {
        name: (x.precision, x.recall, x.f1, x.total_ref) for name, x in total.type_scores.items()
    }
    return total.f1, rows


def _as_bio(kind: str, tags: list[str]) -> list[str]:
    found = [OUTSIDE] * len(tags)
    for label, tokens in spans_of(kind, tags):
        found[tokens.start : tokens.stop] = [f"B-{label}"] + [f"I-{label}"] * (len(tokens) - 1)
    return found
