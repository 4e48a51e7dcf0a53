"""The fast tokeniser: it asks Moses about each shape of punctuation once, and remembers the answer.

Most words have only letters and a space on each side, and no rule touches them. In the rest of a
text, the rules seldom depend on which letters or digits there are. So `"Hello,` and `"Friends,`
both have the shape `"qqq,`, which gives the template `" %s ,`.
"""

import re
from functools import lru_cache
from itertools import groupby

from .moses import CLITICS, SINGLE_QUOTES, Moses
from .spelling import pattern

_SHAPES_REMEMBERED = 8192  # which take about 3 MB
_LONGEST_REMEMBERED = 64  # in characters
# No abbreviation has these, and no accent composes with a q.
_LOWER_WORD, _OTHER_WORD, _NUMBER = "qqq", "Qqq", "98765"
# A Prepend letter takes the next character with it, even if that is punctuation.
_LETTER, _ACCENT = r"(?!\p{GCB=Prepend})[\p{L}\p{M}]", r"[\p{GCB=Extend}\p{GCB=SpacingMark}]"
_NOT_LATIN, _HEBREW = r"\u0300-\u1dff\u2c00-\U0010ffff", r"\u0590-\u05ff\ufb1d-\ufb4f"
_APOSTROPHE = f"[{SINGLE_QUOTES}]"
# The few rules that depend on which letters or digits there are. Such a stretch is its own shape.
_DEPENDS_ON_LETTERS = re.compile(
    rf"{_APOSTROPHE}(?:[{_NOT_LATIN}]|(?<=[{_NOT_LATIN}\d].))"  # as in Ukrainian, and in 1990's
    rf"|{_APOSTROPHE}.{_APOSTROPHE}"  # as in rock'n'roll, where one letter stands beside both
    rf'|["„“”«»](?=[{_HEBREW}])(?<=[{_HEBREW}].)'
    r"|·|\u200c|\u200d"  # Catalan's middle dot, and the joiners
)


class _NeedsWholeText(Exception):
    """The tokens of some part of a text depend on more than that part's shape."""


class ShapeTokenizer:
    """Gives exactly the tokens of `moses`."""

    def __init__(self, moses: Moses) -> None:
        self._moses = moses
        known = pattern(_LETTER).findall("".join(sorted(moses.letters)))
        letters, accents = _as_ranges(known), _as_ranges(pattern(_ACCENT).findall("".join(known)))
        self._letters = frozenset(known)
        self._stray_accent = re.compile(f"[{accents}](?<![{letters}].)")
        self._runs = re.compile(f"([{letters}]+|[0-9]+)")
        # A stretch has something besides letters. It ends at the first space that has a letter
        # beside it, because across such a space the rules see only that letter's case.
        letter = f"[{letters}]"
        self._stretches = re.compile(
            f"(?<![^ ])(?!{letter}+(?:-{letter}+)*(?: |, {letter}))"
            f"{letter}*[^{letters} ][^ ]*(?:(?<!{letter}) (?!{letter})[^ ]*)*"
        )
        # Half of all stretches would be a word with hyphens, which stays whole, or with a comma.
        self._comma = re.compile(f",(?<={letter},)")
        self._kept = {*CLITICS, *map(str.upper, CLITICS), *"ntNT"}
        self._kept_near_stop = self._kept.union(self._runs.findall(" ".join(moses.abbreviations)))
        self._remembered = lru_cache(_SHAPES_REMEMBERED)(self._template)

    def __call__(self, text: str) -> list[str]:
        text = self._moses.cleaned(text)
        # Moses' own name for dots is the one plain word that some version of the rules changes.
        if "DOTMULTI" not in text and (text.isascii() or not self._stray_accent.search(text)):
            try:
                return self._comma.sub(" ,", self._stretches.sub(self._spaced, text)).split()
            except _NeedsWholeText:
                pass
        return self._moses.cut(text)

    def _spaced(self, found: re.Match[str]) -> str:
        """A stretch's tokens, with spaces between them."""
        stretch, (start, end) = found[0], found.span()
        parts = self._runs.split(stretch)
        runs = parts[1::2]
        # Letter case and abbreviations matter only to the rule for a full stop.
        has_stop = "." in stretch
        if not _DEPENDS_ON_LETTERS.search(stretch):
            kept = self._kept_near_stop if has_stop else self._kept
            parts[1::2] = [run if run in kept else self._stand_in(run, has_stop) for run in runs]
        before = _LOWER_WORD if start and stretch[0] not in self._letters else ""
        after = self._stand_in(found.string[end + 1], has_stop) if end < len(found.string) else ""
        shape = "".join(parts)
        find = self._remembered if len(shape) <= _LONGEST_REMEMBERED else self._template
        template = find(before, shape, after)
        if template is None:
            raise _NeedsWholeText
        return template % tuple(runs)

    def _stand_in(self, run: str, keeps_case: bool) -> str:
        if run.isdigit():
            return _NUMBER
        return _OTHER_WORD if keeps_case and run[0] not in self._moses.lower_case else _LOWER_WORD

    def _template(self, before: str, shape: str, after: str) -> str | None:
        """The tokens of a shape between two words, with %s for each run of letters or digits."""
        text = f"{before} {shape} {after}".strip()
        if self._moses.may_be_tokenised(text):
            return None
        tokens = self._moses.cut(text)
        spaced = " ".join(tokens[1 if before else 0 : -1 if after else None])
        if self._runs.findall(spaced) != self._runs.findall(shape):  # a keycap takes one digit
            return None
        return self._runs.sub("%s", spaced.replace("%", "%%"))


def _as_ranges(characters: list[str]) -> str:
    """Sorted characters for a regular expression's class, which compiles faster from ranges."""
    groups = groupby(enumerate(characters), lambda x: ord(x[1]) - x[0])
    runs = ([character for _, character in group] for _, group in groups)
    return "".join(f"{run[0]}-{run[-1]}" for run in runs)
