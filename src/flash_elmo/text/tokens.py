"""A token that knows its place, and the versions of the rules that make tokens."""

from collections.abc import Mapping
from typing import Any

# Whatever is stored keeps the rules that made it, so other tokens or sentences need a new version.
# Version 2 cuts its own tokens again, such as 's, and leaves a quote joined at a text's ends.
# Version 1 also cuts inside some characters and words, and ends no sentence within brackets.
VERSION = 3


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
