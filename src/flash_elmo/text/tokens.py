"""Tokens as the English models' corpus has them: cut by Moses, with plain quotes and dashes."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

Tokenizer = Callable[[str], list[str]]

_GAP = re.compile(r"[\s\u200b\u200c]+")
_INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cc}]"
_DOTS_MARKER = re.compile(r"(?<!DOT)(?:DOT)+MULTI")  # Moses turns these letters into dots
_SINGLE_QUOTES, _DOUBLE_QUOTES = "'`\u00b4\u2018\u2019\u201a", '"„“”«»'


class Token(str):
    """Spelled as the model should read it. `text[token.start : token.end]` is how it was."""

    __slots__ = ("end", "start")
    start: int
    end: int

    def __new__(cls, spelling: str, start: int, end: int) -> "Token":
        token = super().__new__(cls, spelling)
        token.start, token.end = start, end
        return token

    def __reduce__(self) -> tuple[type, tuple[str, int, int]]:
        return Token, (str(self), self.start, self.end)


@cache
def pattern(source: str) -> re.Pattern[str]:
    """With Unicode's properties, from a library that text without --tokenize need not wait for."""
    import regex  # type: ignore[import-untyped]

    return regex.compile(source)


@lru_cache(maxsize=16)
def moses(language: str, in_order: bool = False) -> Tokenizer:
    """Unless `in_order`, a quote may change places with the stop or comma beside it."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer = MosesPunctNormalizer(language, norm_quote_commas=not in_order)
    tokenizer = MosesTokenizer(language)

    def tokenize(text: str) -> list[str]:
        # Moses would make a token of each invisible character and each combining accent.
        visible = pattern(_INVISIBLE).sub("", _GAP.sub(" ", text))
        composed = unicodedata.normalize("NFC", " ".join(visible.split()))
        return tokenizer.tokenize(normalizer.normalize(composed), escape=False)

    return tokenize


def words(text: str, language: str = "en") -> list[Token]:
    """The tokens of `--tokenize`, which does not look for the ends of sentences."""
    return list(located(moses(language)(text), text))


def located(tokens: list[str], text: str, start: int = 0) -> Iterator[Token]:
    """Find Moses' tokens in their text, which begins at the offset `start`.

    Moses respells and moves quotes, but loses no mark. The quotes keep their order, and so do the
    other marks. So it is enough to count each kind.
    """
    text = _DOTS_MARKER.sub(lambda x: ("." * x[0].count("DOT")).ljust(len(x[0])), text)
    owners: tuple[list[int], list[int]] = [], []
    for place, character in enumerate(text, start):
        for is_quote in _marks(character):
            owners[is_quote].append(place)
    unused = iter(owners[0]), iter(owners[1])
    for token in tokens:
        places = [next(unused[is_quote]) for character in token for is_quote in _marks(character)]
        yield Token(token, min(places), max(places) + 1)


@lru_cache(maxsize=4096)
def _marks(character: str) -> tuple[bool, ...]:
    """For each of the marks that this character is made of, whether it is a quote."""
    if _GAP.match(character) or pattern(_INVISIBLE).match(character):
        return ()
    if character in _DOUBLE_QUOTES:
        return True, True
    parts = "..." if character == "…" else unicodedata.normalize("NFD", character)
    return tuple(part in _SINGLE_QUOTES for part in parts)
