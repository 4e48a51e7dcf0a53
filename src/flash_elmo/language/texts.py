"""The sentences that Python's callers give: lists of tokens, or raw texts to be cut."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from ..characters import TokenLists


def tokenized(texts: Iterable[Any], language: str, offsets: bool) -> TokenLists:
    """Each text as one sentence, cut as --tokenize cuts a line."""
    from ..text.tokens import moses, words

    is_table = getattr(texts, "ndim", 1) != 1  # which would give its columns' names
    if (
        is_table
        or isinstance(texts, str | bytes | Mapping | Set)
        or not isinstance(texts, Iterable)
    ):
        raise TypeError(
            f"With tokenize=True, sentences must be a list or a column of texts, "
            f"not {type(texts).__name__}."
        )
    if not isinstance(language, str):
        raise TypeError(f'language must be a two-letter code such as "en", not {language!r}.')
    language = language.lower()
    found: TokenLists = []
    for i, text in enumerate(texts):
        if not isinstance(text, str):
            is_cut = isinstance(text, Iterable) and not isinstance(text, bytes)
            raise TypeError(
                f"With tokenize=True, sentences[{i}] must be a str, not {type(text).__name__}. "
                + ("Lists of tokens need no tokenize." if is_cut else "Is a value missing?")
            )
        found.append([*words(text, language)] if offsets else moses(language)(text))
    return found


def has_sentences_as_tokens(sentences: TokenLists) -> bool:
    """A name or a Vietnamese word may have spaces, so most of a list's tokens must have two."""
    return any(
        tokens and " " in tokens[0] and 2 * sum(len(x.split()) > 2 for x in tokens) > len(tokens)
        for tokens in sentences
    )
