"""Blanks, written as three or more underscores, which must stay whole when a text is cut."""

import re

BLANK = "___"
_WRITTEN = re.compile(r"_{3,}|(?<!\S)_(?: _){2,}(?!\S)")  # Moses puts spaces between underscores.
# The rules then cut around a blank as they would around a name. With --residues, each of these
# letters becomes a token.
_STAND_IN = "XQBLANKQX"
_CUT_STAND_IN = re.compile(" ?".join(_STAND_IN))


def hide_blanks(text: str) -> str:
    return _WRITTEN.sub(_STAND_IN, text)


def restore_blanks(tokens: list[str]) -> list[str]:
    """The tokens of a text from `hide_blanks`, with each blank as a token of its own."""
    text, found = _CUT_STAND_IN.subn(f" {BLANK} ", " ".join(tokens))
    return text.split() if found else tokens


def blank_places(tokens: list[str]) -> list[int]:
    return [i for i, token in enumerate(tokens) if _WRITTEN.fullmatch(token)]
