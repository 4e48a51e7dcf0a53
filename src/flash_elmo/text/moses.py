"""The tokeniser's rules, in each of their versions. This is the slow form, which defines them.

They are those of Moses, which cut the English models' corpus, with plain quotes and dashes.
"""

import re
import unicodedata

from .spelling import (
    HIDDEN_APOSTROPHE,
    HIDDEN_BREAK,
    INVISIBLE,
    keep_characters_whole,
    pattern,
    visible,
    with_inner_marks_hidden,
    with_marks_shown,
)

GAP = re.compile(r"[\s\u200b]+")
SINGLE_QUOTES = "'`\u00b4\u2018\u2019\u201a"  # which all become the first
CLITICS = "s", "m", "d", "ll", "re", "ve"  # the Penn Treebank's, which also has n't

_END = r"""[.,;:!?")]*(?!\S)"""
# The apostrophe of an English clitic that is a token already. 'M. Butterfly' has no clitic.
_CLITIC = re.compile(
    rf"(?<!\S)'(?=(?:{'|'.join(CLITICS)}|t){_END}|(?:{'|'.join(CLITICS).upper()})(?!\S))"
    rf"|(?<=(?<!\S)n)'(?=t{_END})|(?<=(?<!\S)N)'(?=T{_END})"
)
# An apostrophe as Moses leaves it in "O 'Brien" or in "l' eau". Raw text has quotes in such places.
_ELISION = re.compile(r"(?<=[^\W\d_])'(?= [^\W\d_])")
_CUT_APOSTROPHES = {
    "en": re.compile(r"(?<=[^\W_] )'(?=[^\W\d_])"),
    "fr": _ELISION,
    "it": _ELISION,
}
_OUTER_QUOTE = re.compile(r"\A'|'\Z")  # Moses looks for a character on each side of a quote


class Moses:
    """Unless `in_order`, a quote may change places with the stop or comma beside it."""

    def __init__(self, language: str, version: int, in_order: bool = False) -> None:
        from sacremoses import MosesPunctNormalizer, MosesTokenizer

        self.language, self.version = language, version
        self._cut_apostrophe = _CUT_APOSTROPHES.get(language)
        normalizer = MosesPunctNormalizer(language, norm_quote_commas=not in_order)
        self._respellings = [(re.compile(old), new) for old, new in normalizer.substitutions]
        self._tokenizer = tokenizer = MosesTokenizer(language)
        self.letters = frozenset(tokenizer.IsAlpha).intersection(tokenizer.IsAlnum)
        self.lower_case = frozenset(tokenizer.IsLower)
        self.abbreviations: list[str] = tokenizer.NONBREAKING_PREFIXES
        # sacremoses would build these two sets again at every full stop.
        alphabet = frozenset(tokenizer.IsAlpha)
        tokenizer.isanyalpha = lambda text: not alphabet.isdisjoint(text)
        tokenizer.islower = self.lower_case.issuperset
        if version > 1:
            keep_characters_whole(tokenizer)

    def __call__(self, text: str) -> list[str]:
        return self.cut(self.cleaned(text))

    def cleaned(self, text: str) -> str:
        """With single spaces, composed accents, and no invisible characters to become tokens."""
        if not (text.isascii() and text.isprintable()):
            text = GAP.sub(" ", text)
            if self.version == 1:
                text = pattern(INVISIBLE).sub("", text.replace("\u200c", " "))
            else:
                text = visible(text)
        return unicodedata.normalize("NFC", " ".join(text.split()))

    def cut(self, text: str) -> list[str]:
        """The tokens of a cleaned text."""
        if self.version < 3:
            return self._cut_once(text)
        # A text is taken to be our own tokens if nothing else in it needs cutting.
        pieces = text.split()
        tokens = self._cut_once(text, is_tokenised=True) if self.may_be_tokenised(text) else []
        if len(tokens) != len(pieces):
            tokens = self._cut_once(text)
        # Moses misses some cuts, as in rock'n'roll. Go on until cutting again changes nothing.
        while tokens != pieces:
            pieces = tokens
            tokens = self._cut_once(self.cleaned(" ".join(pieces)), is_tokenised=True)
        return tokens

    def may_be_tokenised(self, text: str) -> bool:
        """Whether a cleaned text has an apostrophe that only the whole text can explain."""
        if self.version < 3 or not self._cut_apostrophe or set(SINGLE_QUOTES).isdisjoint(text):
            return False
        return bool(self._cut_apostrophe.search(self._hide_clitics(self._respelled(text))))

    def _cut_once(self, text: str, is_tokenised: bool = False) -> list[str]:
        text = self._respelled(text)
        if self.version > 1:
            text = with_inner_marks_hidden(text)
        if self.version > 2:
            text = self._hide_clitics(text)
            if is_tokenised and self._cut_apostrophe:
                text = self._cut_apostrophe.sub(HIDDEN_APOSTROPHE, text)
            text = _OUTER_QUOTE.sub(" ' ", text)
            text = text.replace("DOTMULTI", f"DOT{HIDDEN_BREAK}MULTI")  # Moses' own name for dots
        text = self._tokenizer.tokenize(text, escape=False, return_str=True)
        return with_marks_shown(text).split()

    def _hide_clitics(self, text: str) -> str:
        return _CLITIC.sub(HIDDEN_APOSTROPHE, text) if self.language == "en" else text

    def _respelled(self, text: str) -> str:
        for old, new in self._respellings:
            if old.search(text):  # which is much quicker than a substitution that finds nothing
                text = old.sub(new, text)
        return text.strip()
