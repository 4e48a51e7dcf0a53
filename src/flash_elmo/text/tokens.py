"""Tokens as the English models' corpus has them: cut by Moses, with plain quotes and dashes."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

from .spelling import INVISIBLE, pattern, visible, whole_words

Tokenizer = Callable[[str], list[str]]

# Whatever is stored keeps the rules that made it, so other tokens or sentences need a new version.
# Version 1 cuts inside some characters and words, and sees no end of a sentence within brackets.
VERSION = 2

_GAP = re.compile(r"[\s\u200b]+")
_END_OF_CHARACTER = re.compile("[\u200d\ufe00-\ufe0f\U000e0020-\U000e01ef]*")  # all invisible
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


def stored_version(description: Mapping[str, Any], name: object) -> int:
    """The version that made a stored thing. The first was not written down."""
    version = description.get("tokenizer_version", 1)
    if version not in range(1, VERSION + 1):
        raise ValueError(f"{name} was tokenised by a newer flash-elmo. Upgrade to use it.")
    return version


@lru_cache(maxsize=16)
def moses(language: str, version: int = VERSION, in_order: bool = False) -> Tokenizer:
    """Unless `in_order`, a quote may change places with the stop or comma beside it."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer = MosesPunctNormalizer(language, norm_quote_commas=not in_order)
    tokenizer = MosesTokenizer(language)
    cut = partial(tokenizer.tokenize, escape=False) if version == 1 else whole_words(tokenizer)

    def tokenize(text: str) -> list[str]:
        # Moses would make a token of each invisible character.
        text = _GAP.sub(" ", text)
        if version == 1:
            text = pattern(INVISIBLE).sub("", text.replace("\u200c", " "))
        else:
            text = visible(text)
        return cut(normalizer.normalize(unicodedata.normalize("NFC", " ".join(text.split()))))

    return tokenize


def words(text: str, language: str = "en", version: int = VERSION) -> list[Token]:
    """The tokens of `--tokenize`, which does not look for the ends of sentences."""
    return list(located(moses(language, version)(text), text, version))


def located(tokens: list[str], text: str, version: int, start: int = 0) -> Iterator[Token]:
    """Find Moses' tokens in their text, which begins at the offset `start`.

    Moses respells and moves quotes, but loses no mark. The quotes keep their order, and so do the
    other marks. So it is enough to count each kind.
    """
    text = _DOTS_MARKER.sub(lambda x: ("." * x[0].count("DOT")).ljust(len(x[0])), text)
    owners: tuple[list[int], list[int]] = [], []
    for place, character in enumerate(text):
        for is_quote in _marks(character):
            owners[is_quote].append(place)
    unused = iter(owners[0]), iter(owners[1])
    for token in tokens:
        places = [next(unused[is_quote]) for character in token for is_quote in _marks(character)]
        end = max(places) + 1
        if version > 1 and (rest := _END_OF_CHARACTER.match(text, end)):
            end = rest.end()
        yield Token(token, start + min(places), start + end)


@lru_cache(maxsize=4096)
def _marks(character: str) -> tuple[bool, ...]:
    """For each of the marks that this character is made of, whether it is a quote."""
    if _GAP.match(character) or pattern(INVISIBLE).match(character):
        return ()
    if character in _DOUBLE_QUOTES:
        return True, True
    parts = "..." if character == "…" else unicodedata.normalize("NFD", character)
    return tuple(part in _SINGLE_QUOTES for part in parts)
