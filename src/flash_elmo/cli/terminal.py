"""Users' text on its way to a terminal or a spreadsheet, neither of which may obey it."""

import re
import sys
from contextlib import suppress

from ..checkpoints.urls import message_without_secrets

# Control characters, line separators, and the marks that reorder the text after them. A backslash
# is escaped only where it would be taken for the start of an escape.
_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]|\\(?=x[0-9a-f]{2}|u[0-9a-f]{4})"
)
# A spreadsheet may drop quotes and spaces before the sign. Counting apostrophes among them makes
# the escape reversible. With no letter or digit after it, a sign is only punctuation.
_FORMULA = re.compile(r"""['"\s]*[-+=@].*[^\W_]""")
_NUMBER = re.compile(r"[-+][.,]?\d+([.,]\d+)*([eE][-+]?\d+)?%?")


def cell(text: str) -> str:
    """The text as a table's cell: on one line, and with an apostrophe before a formula.

    docs/files.md has the function that undoes this.
    """
    text = escape_controls(text)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def escape_controls(text: str) -> str:
    r"""Write each control character reversibly, as in `\x1b` or `\u2028`."""

    def escape(found: re.Match[str]) -> str:
        code = ord(found[0])
        return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"

    return _CONTROL.sub(escape, text)


def shown(text: str) -> str:
    """The text for a message, in which every invisible character is spelled out."""
    # Persian, the Indic scripts and emoji are spelled with the two joiners.
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    with suppress(OSError):  # the terminal may have gone
        print(f"flash-elmo: {shown(message_without_secrets(message))}", file=sys.stderr, flush=True)
