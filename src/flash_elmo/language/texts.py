"""The sentences that Python's callers give: lists of tokens, or raw texts to be cut."""

from collections.abc import Iterable, Mapping, Set

from ..characters import TokenLists, from_arrow
from ..text.languages import language_code
from ..text.tokenizer import Tokenizer, as_tokens


def tokenized(texts: Iterable[object], language: str, offsets: bool) -> TokenLists:
    """Each text as one sequence, cut as --tokenize cuts a line. `offsets` asks for `Token`s."""
    tokenizer = Tokenizer(language_code(language))
    if offsets:
        return [[*as_tokens(*tokenizer.with_offsets(text))] for text in checked_texts(texts)]
    return list(map(tokenizer, checked_texts(texts)))


def raw_sentences(texts: Iterable[object], language: str, offsets: bool) -> list[TokenLists]:
    """The same tokens as `tokenized` gives, with each text's divided among its sentences."""
    texts, tokenizer = checked_texts(texts), Tokenizer(language_code(language))
    return list(map(tokenizer.in_sentences, texts, tokenized(texts, language, offsets)))


def checked_texts(texts: Iterable[object]) -> list[str]:
    texts = from_arrow(texts)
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
    found = []
    for i, text in enumerate(map(from_arrow, texts)):
        if not isinstance(text, str):
            is_cut = isinstance(text, Iterable) and not isinstance(text, bytes)
            raise TypeError(
                f"With tokenize=True, sentences[{i}] must be a str, not {type(text).__name__}. "
                + ("Lists of tokens need no tokenize." if is_cut else "Is a value missing?")
            )
        found.append(text)
    return found


def has_sentences_as_tokens(sentences: TokenLists) -> bool:
    """A name or a Vietnamese word may have spaces, so most of a list's tokens must have two."""
    return any(
        tokens and " " in tokens[0] and 2 * sum(len(x.split()) > 2 for x in tokens) > len(tokens)
        for tokens in sentences
    )
