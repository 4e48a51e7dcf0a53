"""The sentences and tokens of raw text, and where each token stands in it."""

from .sentences import tokenize
from .tokens import Token, words

__all__ = ["Token", "tokenize", "words"]
