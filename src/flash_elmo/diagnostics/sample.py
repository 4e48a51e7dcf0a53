"""The part of a user's text that `validate` and `bench` work on."""

from ..files.lines import name_of
from ..formats.inputs import Input


def first_tokens(source: Input, max_tokens: int) -> list[list[str]]:
    """The first `max_tokens` tokens, as sentences."""
    sentences, left = [], max_tokens
    for sentence in source.sentences():
        sentences.append(sentence[:left])
        left -= len(sentences[-1])
        if not left:
            break
    if not sentences:
        raise ValueError(f"{name_of(source.path)} has no tokens.")
    return sentences
