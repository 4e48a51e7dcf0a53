"""The uses of some words, as --word chooses them."""

import re
import unicodedata
import warnings
from collections.abc import Iterable

_PUNCTUATED = re.compile(r"\W*(\w+)\W*")


class ChosenWords:
    def __init__(self, words: Iterable[str]) -> None:
        self.words = sorted(set(map(_folded, words)))
        self._wanted, self._missed = set(self.words), 0

    def places(self, tokens: list[str]) -> list[int]:
        """Where the words stand, in any letter case."""
        places = []
        for place, token in enumerate(map(_folded, tokens)):
            if token in self._wanted:
                places.append(place)
            elif not token.isalnum() and (inner := _PUNCTUATED.fullmatch(token)):
                self._missed += inner[1] in self._wanted
        return places

    def warn_of_missed(self) -> None:
        """For text that was taken as tokenised."""
        if self._missed:
            warnings.warn(
                f"Punctuation is joined to {self._missed:,} more uses of {', '.join(self.words)}, "
                "so they are left out. If the text is raw, add --tokenize or --split-sentences.",
                stacklevel=2,
            )


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word.casefold())
