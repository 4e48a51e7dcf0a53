"""From the language that a user names to the code that chooses its rules."""


def raw_language(tokenize: object, language: str | None, stored: str | None = None) -> str | None:
    """Check Python's `tokenize` and `language`. The result is None for tokenised text."""
    if tokenize not in (True, False, None):
        advice = f" Give tokenize=True, language={tokenize!r}." if isinstance(tokenize, str) else ""
        raise TypeError(f"tokenize must be True or False, not {tokenize!r}.{advice}")
    if tokenize:
        return language_code("en" if language is None else language, stored)
    if language is not None:
        raise ValueError("language has no effect without tokenize=True.")
    return None


def language_code(language: str, stored: str | None = None) -> str:
    """`stored` is the language of something made earlier, whose spelling is kept."""
    if not isinstance(language, str):
        raise TypeError(f'language must be a name or a code such as "en", not {language!r}.')
    return language.lower()
