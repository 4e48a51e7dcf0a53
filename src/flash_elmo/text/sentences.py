"""Where sentences end."""

import re
from collections.abc import Iterator
from itertools import pairwise

from .spelling import pattern

_LINE = re.compile(r"[^\r\n]+")
_PARAGRAPH = re.compile(r"\S[^\r\n]*(?:(?:\r\n?|\n)[^\S\r\n]*\S[^\r\n]*)*")
_QUOTE = "[\"'„“”«»\u2018\u2019]"
# sentencex would keep a whole speech in one sentence, so it does not get to see the quotes.
_HIDDEN = re.compile(rf"\s|[\u200b\u2060\ufeff]|(?<!\w){_QUOTE}|{_QUOTE}(?!\w)")
_CLOSING = re.compile(rf"{_QUOTE}\s+\Z")
_OPENING = re.compile(rf"(?:(?<!\S)(?:«\s|{_QUOTE})+|[“\u2018]+)\Z")
# Nor does it end a sentence between two brackets, even those of a smiley or a comparison.
_LEFT, _RIGHT = r"\p{Ps}<\u2039", r"\p{Pe}>\u203a"
_FALSE_BRACKET = r"(?<=[:;=]['-]?)[(\[{](?!\w)|\((?=-?[:;])|<(?=[\s\d=])"
_OPENING_BRACKET = rf"(?:(?<!\S)(?:«\s|{_QUOTE}|[{_LEFT}]\s?)+|[“\u2018\p{{Ps}}]+)\Z"
_CLEAR_START = rf"(?<![{_LEFT}] )(?<=\s|[。\uff01\uff1f][{_RIGHT}{_LEFT}]*)[\p{{Lu}}\p{{Lo}}]"


def sentence_spans(
    text: str, language: str, unwrap: bool, version: int
) -> Iterator[tuple[int, int]]:
    """Where each sentence starts and ends. Unless `unwrap`, a line break ends one."""
    for paragraph in (_PARAGRAPH if unwrap else _LINE).finditer(text):
        for start, end in pairwise(_bounds(paragraph[0], language, version)):
            yield paragraph.start() + start, paragraph.start() + end


def _bounds(paragraph: str, language: str, version: int) -> Iterator[int]:
    """Where each sentence starts, and where the last one ends."""
    yield (start := 0)
    # sentencex cannot take the lone surrogates that undecodable bytes become.
    plain = _HIDDEN.sub(" ", paragraph).encode(errors="replace").decode()
    if version == 1:
        starts, openers = _starts(plain, language), _OPENING
    else:
        starts, openers = _starts_despite_brackets(plain, language), pattern(_OPENING_BRACKET)
    for found in starts:
        near = max(start, found - 8)
        if paragraph[found : found + 1].islower() and _CLOSING.search(paragraph, near, found):
            continue  # as in: "Why?" he said.
        opening = openers.search(paragraph, near, found)
        yield (start := opening.start() if opening else found)
    yield len(paragraph)


def _starts(text: str, language: str) -> list[int]:
    import sentencex  # type: ignore[import-untyped]

    return [x["start_index"] for x in sentencex.get_sentence_boundaries(language, text)[1:]]


def _starts_despite_brackets(text: str, language: str) -> list[int]:
    """In and after brackets, only a clear start counts, which (pop. 256) and (GOOG.O) lack."""
    outside = _starts(pattern(_FALSE_BRACKET).sub(" ", text), language)
    anywhere = _starts(pattern(f"[{_LEFT}{_RIGHT}]").sub(" ", text), language)
    return sorted({*outside, *(x for x in anywhere if pattern(_CLEAR_START).match(text, x))})
