"""Text with one sentence a line."""

import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path

from .lines import check_length, read_lines

SAMPLE = Path(__file__).parents[1] / "sample.txt"

Tokenizer = Callable[[str], list[str]]


def read_sentences(path: Path, tokenize: Tokenizer = str.split) -> Iterator[list[str]]:
    for number, line in read_lines(path):
        tokens = tokenize(line)
        check_length(tokens, path, number)
        yield tokens


def read_sample(path: Path, max_tokens: int) -> list[list[str]]:
    """The file's first `max_tokens` tokens, as sentences."""
    sentences, left = [], max_tokens
    for sentence in filter(None, read_sentences(path)):
        sentences.append(sentence[:left])
        left -= len(sentences[-1])
        if not left:
            break
    if not sentences:
        raise ValueError(f"{path} has no tokens.")
    return sentences


def moses(language: str) -> Tokenizer:
    """Cut raw text as the English models' corpus is cut: plain quotes, and no XML escapes."""
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normalizer, tokenizer = MosesPunctNormalizer(language), MosesTokenizer(language)

    def tokenize(line: str) -> list[str]:
        # Moses would make a token of each combining accent.
        composed = unicodedata.normalize("NFC", " ".join(line.split()))
        return tokenizer.tokenize(normalizer.normalize(composed), escape=False)

    return tokenize
