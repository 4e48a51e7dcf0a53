"""Tells raw prose from tokenised text, by where its punctuation stands."""

import re
from collections.abc import Iterable
from itertools import islice, zip_longest

RECORDS_TO_JUDGE = 1000
_FEWEST_WORDS = 3
_CHARACTERS_TO_JUDGE = 20_000  # of each record, so that the decision is quick for any file

# Apostrophes and hyphens are left out, since tokens such as 's and pro- have them.
_MARKS = '.,;:!?"()[]{}“”„«»…¡¿。、،؛؟।\u06d4\u0589።፣\uff0c\uff01\uff1f\uff1a\uff1b'
_MARK = re.compile(rf"\.+|[{re.escape(_MARKS)}]")
_SINGLE_QUOTES = "'\u2018\u2019"
_NO_VOWEL = re.compile("[b-df-hj-np-tv-xz]+|etc|al")


def sign_of_raw_text(texts: Iterable[str]) -> str | None:
    """If the texts are plainly raw, the first word that has punctuation joined to it.

    They are plainly raw if at least three of their words have punctuation joined to them,
    abbreviations aside, and if there are more such marks than marks that stand apart.
    """
    words: list[str] = []
    joined = apart = 0
    for text in islice(texts, RECORDS_TO_JUDGE):
        pieces = text[:_CHARACTERS_TO_JUDGE].split()
        for piece, following in zip_longest(pieces, pieces[1:], fillvalue=""):
            if piece.isalnum():
                continue
            word = piece.strip(_MARKS + _SINGLE_QUOTES)
            if not word:
                apart += len(_MARK.findall(piece))
            elif any(map(str.isalpha, word)):
                before, _, after = piece.partition(word)
                if after.startswith(".") and _is_abbreviation(word, following):
                    after = after[1:]
                if marks := len(_MARK.findall(f"{before} {after}")):
                    joined += marks
                    words.append(piece)
    return words[0] if len(words) >= _FEWEST_WORDS and joined > apart else None


def _is_abbreviation(word: str, following: str) -> bool:
    """Judge a word before a full stop by its shape, and by the next word if there is one."""
    if "." in word or len(word) == 1 or _NO_VOWEL.fullmatch(word):  # U.S., J., vs.
        return True
    if word[0].isupper():  # Mr., Corp., and within a record Calif. too
        return len(word) <= (6 if following else 4)
    return following[:1].islower() or following[:1].isdigit()  # approx. ten, vol. 2
