"""How right some predictions are, in all and for each class. Rates are from 0 to 1."""

import math
from typing import Any

import numpy as np
from scipy.stats import rankdata
from seqscore.scoring import score_label_sequences
from sklearn.metrics import accuracy_score, precision_recall_fscore_support

from .labelled import Example
from .schemes import OUTSIDE, RUNS, SCORES, SPANS, spans_of

_FIGURES = "precision", "recall", "f1", "support"


def metric_of(kind: str) -> str:
    return {SPANS: "span F1", RUNS: "span F1", SCORES: "Pearson"}.get(kind, "accuracy")


def named_score(kind: str, score: float) -> str:
    """Such as "accuracy 93.60" or "Pearson 0.812"."""
    return f"{metric_of(kind)} " + (f"{score:.3f}" if kind == SCORES else f"{100 * score:.2f}")


def report(kind: str, examples: list[Example], predicted: list[list[str]]) -> dict[str, Any]:
    if kind == SCORES:
        return _of_scores([example.labels for example in examples], predicted)
    scorer = _of_spans if kind in (SPANS, RUNS) else _of_labels
    score, rows = scorer(kind, [example.labels for example in examples], predicted)
    classes = {name: dict(zip(_FIGURES, rows[name], strict=True)) for name in sorted(rows)}
    found = {"metric": metric_of(kind), "score": score, "examples": len(examples)}
    return found | {"classes": classes}


def _of_scores(*sides: list[list[str]]) -> dict[str, Any]:
    right, predicted = (np.array([float(labels[0]) for labels in side]) for side in sides)
    pearson = _correlation(right, predicted)
    return {
        "metric": metric_of(SCORES),
        "score": pearson,
        "examples": len(right),
        "pearson": pearson,
        "spearman": _correlation(rankdata(right), rankdata(predicted)),
        "rmse": math.dist(right, predicted) / math.sqrt(len(right)),
    }


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """NaN if either side does not vary."""
    if not np.ptp(a) or not np.ptp(b):
        return math.nan
    return float(np.corrcoef(a / np.ptp(a), b / np.ptp(b))[0, 1])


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
