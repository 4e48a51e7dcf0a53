"""Rank the words that could fill a blank, from the text on both sides of it."""

import argparse
import re

from ..model import load
from .arguments import (
    add_model_arguments,
    add_tokenizer_arguments,
    positive,
    tokenizer,
)
from .terminal import shown

_MAX_TOKENS = 500  # the sentence is read once for each of some hundreds of words


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sentence", help='with one blank, as in "The ___ barked ."')
    parser.add_argument("--top", type=positive, default=10, help="words to show (default: 10)")
    parser.add_argument("--candidates", type=positive, default=500)
    add_model_arguments(parser)
    add_tokenizer_arguments(parser)


def run(args: argparse.Namespace) -> int:
    sides = re.split("_{3,}", args.sentence)
    if len(sides) != 2:
        raise ValueError(f"The sentence has {len(sides) - 1} blanks. Mark exactly one with ___.")
    before, after = map(tokenizer(args), sides)
    if len(before) + len(after) > _MAX_TOKENS:
        raise ValueError(f"The sentence has more than {_MAX_TOKENS} tokens. Give a shorter one.")
    model = load(args.model, args.device, precision=args.precision)
    (ranking,) = model.fill([[*before, "___", *after]], [len(before)], args.top, args.candidates)
    for word, probability in ranking:
        print(f"{probability:.4f}\t{shown(word)}")
    return 0
