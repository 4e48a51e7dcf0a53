"""A warning for Python's callers who split raw text at spaces and give the pieces as tokens."""

import re
import warnings
from itertools import compress

from .scoring import TokenScores

_JOINED_PUNCTUATION = re.compile(r"[^\W\d_]{2}[)\"'”\u2019]*[.,;:!?]+[)\"'”\u2019]*\Z")
_PUNCTUATION = ".,;:!?"
_MANY_JOINED = 0.01  # Raw prose has about ten times as many.


def warn_if_raw(scores: list[TokenScores], advice: str) -> None:
    """The message holds no counts, so that Python shows it only once for a loop of calls."""
    tokens = joined = apart = 0
    for found in scores:
        unknown = compress(found.tokens, found.unknown.tolist())
        tokens += len(found.tokens)
        joined += sum(bool(_JOINED_PUNCTUATION.search(word[-20:])) for word in unknown)
        apart += sum(map(found.tokens.count, _PUNCTUATION))
    if joined > max(apart, _MANY_JOINED * tokens):
        warnings.warn(
            "The text does not seem to be tokenised: punctuation is joined to its words, which "
            f"makes them unknown and the scores wrong. For raw text, {advice}.",
            stacklevel=4,
        )
