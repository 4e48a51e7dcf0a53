"""Where each token stands in the text that it was cut from."""

import re
import unicodedata
from functools import lru_cache

from .moses import GAP, SINGLE_QUOTES
from .spelling import INVISIBLE, pattern, visible

Offsets = list[tuple[int, int]]  # each token's start and end

_END_OF_CHARACTER = re.compile("[\u200d\ufe00-\ufe0f\U000e0020-\U000e01ef]*")  # all invisible
# Before version 3, Moses turned these letters into dots.
_DOTS_MARKER = re.compile(r"(?<!DOT)(?:DOT)+MULTI")
_DOUBLE_QUOTES = '"„“”«»'
_RESPELLED = dict.fromkeys(SINGLE_QUOTES, "'") | dict.fromkeys(_DOUBLE_QUOTES, '"')
_RESPELLED |= dict.fromkeys("\u2013—", "-")
_TYPOGRAPHIC = re.compile(f"[{''.join(x for x, plain in _RESPELLED.items() if x != plain)}]")


def locate(tokens: list[str], text: str, version: int) -> Offsets:
    return by_search(tokens, text) or by_counting(tokens, text, version)


def by_search(tokens: list[str], text: str) -> Offsets | None:
    """The quick way, for tokens that are the text's own characters in their own order."""
    text = _TYPOGRAPHIC.sub(lambda found: _RESPELLED[found[0]], text)
    characters = "".join(tokens)
    if characters != "".join(text.split()) or not characters.isprintable():
        return None
    offsets, end = [], 0
    for token in tokens:
        start = text.find(token[0], end)
        if not text.startswith(token, start):  # a bracket and a lone accent lose their space
            return None
        end = start + len(token)
        offsets.append((start, end))
    return offsets


def by_counting(tokens: list[str], text: str, version: int) -> Offsets:
    """The way that always works.

    Moses respells and moves quotes, but loses no mark. The quotes keep their order, and so do the
    other marks. So it is enough to count each kind.
    """
    if version < 3:
        text = _DOTS_MARKER.sub(_as_dots, text)
    owners: tuple[list[int], list[int]] = [], []
    for place, character in enumerate(text):
        for is_quote in _marks(character):
            owners[is_quote].append(place)
    unused, offsets = (iter(owners[0]), iter(owners[1])), []
    for token in tokens:
        places = [next(unused[is_quote]) for character in token for is_quote in _marks(character)]
        end = max(places) + 1
        if version > 1 and (rest := _END_OF_CHARACTER.match(text, end)):
            end = rest.end()
        offsets.append((min(places), end))
    return offsets


def _as_dots(marker: re.Match[str]) -> str:
    """An accent that composes with the last letter hides the marker from Moses."""
    following = visible(marker.string[marker.end() : marker.end() + 32])
    if not unicodedata.normalize("NFC", f"I{following}").startswith("I"):
        return marker[0]
    return ("." * marker[0].count("DOT")).ljust(len(marker[0]))


@lru_cache(maxsize=4096)
def _marks(character: str) -> tuple[bool, ...]:
    """For each of the marks that this character is made of, whether it is a quote."""
    if GAP.match(character) or pattern(INVISIBLE).match(character):
        return ()
    if character in _DOUBLE_QUOTES:
        return True, True
    parts = "..." if character == "…" else unicodedata.normalize("NFD", character)
    return tuple(part in SINGLE_QUOTES for part in parts)
