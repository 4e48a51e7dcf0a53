"""The sentences and tokens of raw text, and where each token stands in it."""

from .languages import language_code, raw_language
from .tokenizer import Tokenizer, tokenize
from .tokens import VERSION, Token

__all__ = ["VERSION", "Token", "Tokenizer", "language_code", "raw_language", "tokenize"]
