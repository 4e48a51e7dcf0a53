"""The one way to cut a text into tokens, for the commands and for Python's callers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

from .languages import language_code
from .moses import Moses
from .offsets import Offsets, locate
from .sentences import sentence_spans
from .shapes import ShapeTokenizer
from .tokens import VERSION, Token, stored_version

_UNBROKEN = re.compile(r"\S+")


@dataclass(frozen=True)
class Tokenizer:
    """Cuts raw text by the rules of `language`, or tokenised text at its spaces if that is None.

    `language` is taken as it is spelled. Pass a user's spelling through `raw_language` first.
    """

    language: str | None = None
    version: int = VERSION

    @classmethod
    def stored_in(cls, description: Mapping[str, Any], name: object) -> "Tokenizer":
        """The tokeniser that made an output or a task folder, which errors call `name`."""
        language = description.get("tokenize")
        return cls(None if language == "none" else language, stored_version(description, name))

    def __call__(self, text: str) -> list[str]:
        return rules_of(self.language, self.version)(text) if self.language else text.split()

    def with_offsets(self, text: str) -> tuple[list[str], Offsets]:
        tokens = self(text)
        return tokens, self._offsets(text, tokens)

    def sentences(self, text: str, unwrap: bool = False) -> list[tuple[list[str], Offsets]]:
        """Each sentence's tokens and offsets. Unless `unwrap`, a line break ends a sentence."""
        language, sentences = self.language or "en", []
        cut = rules_of(language, self.version, in_order=True)
        for start, end in sentence_spans(text, language, unwrap, self.version):
            if tokens := cut(sentence := text[start:end]):
                found = locate(tokens, sentence, self.version)
                sentences.append((tokens, [(start + a, start + b) for a, b in found]))
        return sentences

    def in_sentences(self, text: str, tokens: list[str]) -> list[list[str]]:
        """Divide `tokens`, which this tokeniser cut from `text`, among the text's sentences.

        Tokenised text is one sentence. A single line break does not end a sentence.
        """
        spans = [*sentence_spans(text, self.language, True, self.version)] if self.language else []
        firsts = [0]
        if len(spans) > 1:
            later = [start for start, _ in reversed(spans[1:])]
            for i, (start, _) in enumerate(self._offsets(text, tokens)):
                while later and later[-1] <= start:
                    later.pop()
                    firsts.append(i)
        return [tokens[a:b] for a, b in pairwise([*firsts, len(tokens)]) if a < b]

    def _offsets(self, text: str, tokens: list[str]) -> Offsets:
        if not self.language:
            return [found.span() for found in _UNBROKEN.finditer(text)]
        return locate(tokens, text, self.version)


@lru_cache(maxsize=16)
def rules_of(language: str, version: int, in_order: bool = False) -> ShapeTokenizer:
    return ShapeTokenizer(Moses(language, version, in_order))


def as_tokens(tokens: list[str], offsets: Offsets) -> list[Token]:
    return [Token(token, *span) for token, span in zip(tokens, offsets, strict=True)]


def tokenize(text: str, language: str = "en", unwrap: bool = False) -> list[list[Token]]:
    """Split raw text into sentences, each a list of tokens that a model can read.

    A token is a `str`, and `text[token.start : token.end]` is its original spelling. A line break
    ends a sentence. With `unwrap`, only a blank line does, which suits hard-wrapped text.
    """
    if not isinstance(text, str):
        raise TypeError(f"text must be one str, not {type(text).__name__}.")
    tokenizer = Tokenizer(language_code(language))
    return [as_tokens(*sentence) for sentence in tokenizer.sentences(text, unwrap)]
