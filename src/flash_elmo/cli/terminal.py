"""Users' text on its way to the terminal."""

import sys
from contextlib import suppress


def shown(text: str) -> str:
    """The text may hold terminal escapes, which are to be shown, not obeyed."""
    # Persian, the Indic scripts and emoji are spelled with the two joiners.
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    with suppress(OSError):  # the terminal may have gone
        print(f"flash-elmo: {shown(message)}", file=sys.stderr, flush=True)
