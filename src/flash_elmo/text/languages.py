"""From the language that a user names to the code that chooses its rules."""

import re
import unicodedata
from functools import cache, lru_cache

# A language and then a script, region or encoding, as in zh-Hans-CN, pt_BR and en_US.UTF-8.
_TAG = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{2,8})*(?:[.@][-\w@]+)?")
# Moses has rules under these names, which the Unicode CLDR lacks.
_OTHER_NAMES = {"bengali": "bn", "oriya": "or", "tetum": "tdt", "tdt": "tdt", "farsi": "fa"}


def raw_language(tokenize: object, language: str | None, stored: str | None = None) -> str | None:
    """Check Python's `tokenize` and `language`. The result is None for tokenised text.

    Without a `language`, it is the `stored` one, or else English.
    """
    if tokenize not in (True, False, None):
        advice = f" Give tokenize=True, language={tokenize!r}." if isinstance(tokenize, str) else ""
        raise TypeError(f"tokenize must be True or False, not {tokenize!r}.{advice}")
    if tokenize:
        return language_code((stored or "en") if language is None else language, stored)
    if language is not None:
        raise ValueError("language has no effect without tokenize=True.")
    return None


def language_code(language: str, stored: str | None = None) -> str:
    """The code of a language that is given by a code, a locale or a name.

    `stored` is the language of something that was made earlier. It keeps its spelling, because
    earlier releases took any spelling, and cut "english" by other rules than "en".
    """
    if not isinstance(language, str):
        raise TypeError(f'language must be a name or a code such as "en", not {language!r}.')
    if language.lower() in ("en", stored):
        return language.lower()
    if code := _find(_plain(language)):
        return code
    raise ValueError(
        f"{language!r} is not a known language. Give a code such as en or pt-BR, or a name such "
        "as English. The code und chooses the rules that all languages share."
    )


@lru_cache(maxsize=64)
def _find(name: str) -> str | None:
    tag = _TAG.fullmatch(name)
    return _codes().get(tag[1] if tag else name) or _codes_by_own_name().get(name)


@cache
def _codes() -> dict[str, str]:
    """Each language's code, by that code, by its three-letter codes and by its English name."""
    from babel import Locale
    from babel.core import get_global

    names = {str(code): name for code, name in Locale("en").languages.items()}
    by_name = {_plain(name): code.partition("_")[0] for code, name in names.items()}
    aliases = {old: new.partition("_")[0] for old, new in get_global("language_aliases").items()}
    return by_name | aliases | {code: code for code in names} | _OTHER_NAMES


@cache
def _codes_by_own_name() -> dict[str, str]:
    """Names such as Deutsch. Each is in a file of its own, so these are the last to be tried."""
    from babel import Locale, localedata

    codes = (code for code in localedata.locale_identifiers() if len(code) == 2)
    return {_plain(Locale(code).language_name or code): code for code in sorted(codes)}


def _plain(name: str) -> str:
    """Without accents or capitals, so that Français is francais."""
    letters = unicodedata.normalize("NFD", name.strip().lower())
    return "".join(x for x in letters if not unicodedata.combining(x))
