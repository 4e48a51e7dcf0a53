"""Signs that a text's scores will mislead whoever reads them."""

import re
from collections.abc import Iterator
from itertools import compress

from .scoring import TokenScores

_JOINED_PUNCTUATION = re.compile(r"[^\W\d_]{2}[)\"'”\u2019]*[.,;:!?]+[)\"'”\u2019]*\Z")
_PUNCTUATION = ".,;:!?"
_MANY_UNKNOWN = 0.02  # `mini` lacks 4% of a novel's tokens, which is plenty to bias an analysis
_MANY_JOINED = 0.01  # raw prose has about ten times as many


class Doubts:
    """The messages hold no counts, so that Python shows each only once for a loop of calls."""

    def __init__(self) -> None:
        self._tokens = self._unknown = self._joined = self._apart = 0

    def note(self, found: TokenScores) -> None:
        unknown = list(compress(found.tokens, found.unknown.tolist()))
        self._tokens += len(found.tokens)
        self._unknown += len(unknown)
        self._joined += sum(bool(_JOINED_PUNCTUATION.search(x[-20:])) for x in unknown)
        self._apart += sum(map(found.tokens.count, _PUNCTUATION))

    def messages(self, raw_advice: str | None) -> Iterator[str]:
        """`raw_advice` says how to have the text tokenised, unless that was done or cannot be."""
        if raw_advice and self._joined > max(self._apart, _MANY_JOINED * self._tokens):
            yield (
                "The text does not seem to be tokenised: punctuation is joined to its words, which "
                f"makes them unknown and the scores wrong. For raw text, {raw_advice}."
            )
        elif self._unknown > _MANY_UNKNOWN * self._tokens:
            yield (
                f"Over {_MANY_UNKNOWN:.0%} of the tokens are outside the model's vocabulary. Each "
                "gets the probability of <UNK>, which is high, so rare words seem likelier than "
                "they are. Leave out the unknown tokens, or compare texts that have equally many."
            )
