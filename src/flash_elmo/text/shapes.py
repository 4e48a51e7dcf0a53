"""The fast tokeniser: it asks Moses about each shape of punctuation once, and remembers the answer.

Most words have only letters and a space on each side, and no rule touches them. In the rest of a
text, the rules seldom depend on which letters or digits there are. So `"Hello,` and `"Friends,`
both have the shape `"Qqq,`, which gives the template `" %s ,`.
"""

import re
from functools import lru_cache
from itertools import chain

from .moses import CLITICS, Moses

_SHAPES_REMEMBERED = 8192  # which take about 3 MB
_LONGEST_REMEMBERED = 64  # in characters
_LATIN_GREEK_CYRILLIC = range(0x530), range(0x1E00, 0x2000)
# No abbreviation has these, and no accent composes with a q.
_LOWER_WORD, _OTHER_WORD, _NUMBER = "qqq", "Qqq", "98765"
_APOSTROPHE = "['`\u00b4\u2018\u2019\u201a]"
# The few rules that do depend on the letters: for Ukrainian's apostrophe, for 1990's, for Catalan's
# middle dot, and for Moses' own name for dots.
_DEPENDS_ON_LETTERS = re.compile(
    rf"{_APOSTROPHE}(?:[\u0400-\u052f]|(?<=[\u0400-\u052f\d].))|·|DOTMULTI"
)


class _NeedsWholeText(Exception):
    """The tokens of some part of a text depend on more than that part's shape."""


class ShapeTokenizer:
    """Gives exactly the tokens of `moses`."""

    def __init__(self, moses: Moses) -> None:
        self._moses = moses
        known = (x for x in map(chr, chain(*_LATIN_GREEK_CYRILLIC)) if x in moses.letters)
        letters = "".join(filter(str.isalpha, known))
        self._runs = re.compile(f"([{letters}]+|[0-9]+)")
        # A stretch has something besides letters. It ends at the first space that has a letter
        # beside it, because across such a space the rules see only that letter's case.
        self._stretches = re.compile(
            f"(?<![^ ])[{letters}]*[^{letters} ][^ ]*(?:(?<![{letters}]) (?![{letters}])[^ ]*)*"
        )
        self._kept = {*CLITICS, *map(str.upper, CLITICS)}
        self._kept_near_stop = self._kept.union(self._runs.findall(" ".join(moses.abbreviations)))
        self._remembered = lru_cache(_SHAPES_REMEMBERED)(self._template)

    def __call__(self, text: str) -> list[str]:
        text = self._moses.cleaned(text)
        if not _DEPENDS_ON_LETTERS.search(text):
            try:
                return self._stretches.sub(self._spaced, text).split()
            except _NeedsWholeText:
                pass
        return self._moses.cut(text)

    def _spaced(self, stretch: re.Match[str]) -> str:
        """The stretch's tokens, with spaces between them."""
        parts = self._runs.split(stretch[0])
        runs = parts[1::2]
        kept = self._kept_near_stop if "." in stretch[0] else self._kept
        parts[1::2] = [run if run in kept else self._stand_in(run) for run in runs]
        shape, (start, end) = "".join(parts), stretch.span()
        before = _LOWER_WORD if start else ""
        after = ""
        if end < len(stretch.string):
            is_lower = stretch.string[end + 1] in self._moses.lower_case
            after = _LOWER_WORD if is_lower else _OTHER_WORD
        find = self._remembered if len(shape) <= _LONGEST_REMEMBERED else self._template
        template = find(before, shape, after)
        if template is None:
            raise _NeedsWholeText
        return template % tuple(runs)

    def _stand_in(self, run: str) -> str:
        if run.isdigit():
            return _NUMBER
        if len(run) == 1:  # as in n't and rock'n'roll
            return run
        return _LOWER_WORD if run[0] in self._moses.lower_case else _OTHER_WORD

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
