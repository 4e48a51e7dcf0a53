"""Where sentences end."""

import re
from collections.abc import Iterator
from itertools import pairwise

import sentencex  # type: ignore[import-untyped]

from .tokens import Token, located, moses

_LINE = re.compile(r"[^\r\n]+")
_PARAGRAPH = re.compile(r"\S[^\r\n]*(?:(?:\r\n?|\n)[^\S\r\n]*\S[^\r\n]*)*")
_QUOTE = "[\"'„“”«»\u2018\u2019]"
# sentencex would keep a whole speech in one sentence, so it does not get to see the quotes.
_HIDDEN = re.compile(rf"\s|[\u200b\u2060\ufeff]|(?<!\w){_QUOTE}|{_QUOTE}(?!\w)")
_CLOSING = re.compile(rf"{_QUOTE}\s+\Z")
_OPENING = re.compile(rf"(?:(?<!\S)(?:«\s|{_QUOTE})+|[“\u2018]+)\Z")


def tokenize(text: str, language: str = "en", unwrap: bool = False) -> list[list[Token]]:
    """Split raw text into sentences, each a list of tokens that a model can read.

    A token is a `str`, and `text[token.start : token.end]` is its original spelling. A line break
    ends a sentence. With `unwrap`, only a blank line does, which suits hard-wrapped text.
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be one str, not {type(text).__name__}.")
    language = language.lower()
    cut, sentences = moses(language, in_order=True), []
    for paragraph in (_PARAGRAPH if unwrap else _LINE).finditer(text):
        for start, end in pairwise(_bounds(paragraph[0], language)):
            sentence = paragraph[0][start:end]
            sentences.append(list(located(cut(sentence), sentence, paragraph.start() + start)))
    return list(filter(None, sentences))


def _bounds(paragraph: str, language: str) -> Iterator[int]:
    """Where each sentence starts, and where the last one ends."""
    yield (start := 0)
    # sentencex cannot take the lone surrogates that undecodable bytes become.
    plain = _HIDDEN.sub(" ", paragraph).encode(errors="replace").decode()
    for sentence in sentencex.get_sentence_boundaries(language, plain)[1:]:
        found = sentence["start_index"]
        near = max(start, found - 8)
        if paragraph[found : found + 1].islower() and _CLOSING.search(paragraph, near, found):
            continue  # as in: "Why?" he said.
        opening = _OPENING.search(paragraph, near, found)
        yield (start := opening.start() if opening else found)
    yield len(paragraph)
