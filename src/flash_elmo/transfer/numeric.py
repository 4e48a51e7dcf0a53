"""Labels that are numbers: reading them, and telling scores from classes that look like numbers."""

import math
import re
from collections.abc import Sequence

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")
_DECORATION = re.compile(r"[%$€£]|,(?=\d{3}\b)")  # A score may have it, though it cannot be read.
_FEW_FRACTIONS = 11  # as many as there are half stars from 0 to 5
_FEW_INTEGERS = 20


def numbers_in(labels: Sequence[str]) -> list[float | None]:
    """Each label's value, or None if it is not a finite number.

    A comma is a decimal mark, unless every comma in the column could separate thousands.
    """
    texts = [label.replace("\u2212", "-") for label in labels]
    if not all(_THOUSANDS.fullmatch(text) for text in texts if "," in text):
        texts = [text.replace(",", ".") for text in texts]
    values = (float(text) if _NUMBER.fullmatch(text) else math.nan for text in texts)
    return [value if math.isfinite(value) else None for value in values]


def are_plainly_scores(labels: Sequence[str]) -> bool:
    """Whether these labels measure something. Ratings and the numbers of classes do not count."""
    bare = [_DECORATION.sub("", label).strip() for label in labels]
    values = [value for value in numbers_in(bare) if value is not None]
    if 2 * len(values) <= len(labels):  # A few missing values do not turn scores into classes.
        return False
    distinct = set(values)
    if not all(value.is_integer() for value in distinct):
        return len(distinct) > _FEW_FRACTIONS or len(distinct) > max(4, len(values) / 2)
    if len(distinct) <= _FEW_INTEGERS:
        return False
    if 2 * len(distinct) > len(values):  # A class would have fewer than two examples.
        return True
    # Classes are numbered from 0 or 1, or have scattered codes. Ages and years do neither.
    fills_range = 2 * len(distinct) > max(distinct) - min(distinct)
    is_sparse = 3 * len(distinct) > len(values)
    return min(distinct) not in (0, 1) if fills_range else is_sparse or min(distinct) < -1
