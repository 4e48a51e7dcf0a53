"""What must stay in one token, where Moses would cut it: a character, or one word's spelling."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sacremoses import MosesTokenizer

INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cc}]"
_JOINER, _PICTURE = r"[\u200c\u200d]", r"\p{Extended_Pictographic}"
_VIRAMA, _CURSIVE = r"\p{ccc=Virama}", r"[\p{jt=Dual_Joining}\p{jt=Right_Joining}]"
# The invisible characters that are part of a spelling: in Indic scripts, in Persian and its
# relatives, in emoji that join several pictures, and in the flags of regions.
_SPELLED = (
    rf"(?<=\p{{L}}\p{{M}}{{0,3}}{_VIRAMA}){_JOINER}|(?<=\p{{L}}){_JOINER}(?={_VIRAMA})"
    rf"|(?<={_CURSIVE}\p{{M}}{{0,3}})\u200c(?={_CURSIVE})"
    rf"|(?<={_PICTURE}[\ufe0f\p{{Emoji_Modifier}}]?)\u200d(?={_PICTURE})"
    r"|(?<=\U0001f3f4)[\U000e0020-\U000e007f]+"
)
# Punctuation inside a word of Ukrainian, Hebrew or Catalan. Moses sees a stand-in for it, which no
# text still holds once its invisible characters have gone.
_INNER = r"(?<=\p{Cyrillic})'(?=\p{Cyrillic})|(?<=\p{Hebrew})['\"](?=\p{Hebrew})|(?<=[lL])·(?=[lL])"
HIDDEN_APOSTROPHE, HIDDEN_BREAK = "\u2061", "\u2064"  # the second stands for nothing
_STAND_INS = f"{HIDDEN_APOSTROPHE}\u2062\u2063{HIDDEN_BREAK}"
_HIDE = str.maketrans("'\"·", _STAND_INS[:3])
_SHOW = str.maketrans(_STAND_INS[:3], "'\"·", HIDDEN_BREAK)
# Each ideograph stays a token, unless its language is named.
_LETTER = rf"(?!\p{{Ideographic}})[\p{{L}}\p{{M}}\p{{Nd}}\u05f3\u05f4{_STAND_INS}]"
# A character as a reader sees it, unless it is a plain one. Flags are matched first, because \X
# counts back to the start of a run of flags for each one of them.
_FLAG = r"\p{Regional_Indicator}{2}[\p{GCB=Extend}\p{GCB=ZWJ}\p{GCB=SpacingMark}]*"
_CHARACTER = rf"{_FLAG}|(?![ A-Za-z0-9][ -~])\X"
_KEYCAP = "\u20e3"


@cache
def pattern(source: str) -> re.Pattern[str]:
    """With Unicode's properties, from a library that text without --tokenize need not wait for."""
    import regex  # type: ignore[import-untyped]

    return regex.compile(source)


def visible(text: str) -> str:
    return pattern(rf"(?={INVISIBLE})(?:({_SPELLED})|.)").sub(lambda x: x[1] or "", text)


def keep_characters_whole(tokenizer: "MosesTokenizer") -> None:
    """Change this Moses tokenizer, which sets apart each code point that is not a letter it knows.

    It then judges whole characters, and knows every script's letters.
    """
    known = {*tokenizer.IsAlnum, *" .'`,-"}  # its later rules deal with this punctuation

    @lru_cache(maxsize=4096)
    def spaced(character: str) -> str:
        is_letter = character[0] in known or pattern(_LETTER).match(character)
        return character if is_letter and _KEYCAP not in character else f" {character} "

    tokenizer.PAD_NOT_ISALNUM = pattern(_CHARACTER), lambda found: spaced(found[0])


def with_inner_marks_hidden(text: str) -> str:
    return pattern(_INNER).sub(lambda x: x[0].translate(_HIDE), text)


def with_marks_shown(text: str) -> str:
    return text.translate(_SHOW)
