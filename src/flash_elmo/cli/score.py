"""Print each sentence's forward and backward log-probability, and the file's perplexity."""

import argparse
import sys
from itertools import tee
from pathlib import Path

from ..formats.lines import name_of
from ..formats.text import read_sentences
from ..language.scoring import Score
from .arguments import add_model_arguments, add_tokenizer_arguments, language_model, tokenizer
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="one sentence a line, perhaps gzipped, or - for standard input")
    add_model_arguments(parser)
    add_tokenizer_arguments(parser)
    add("--stateful", action="store_true", help="carry state, as AllenNLP does")
    add("--warm-up", type=Path, metavar="FILE", help="start from the state that this text leaves")


def run(args: argparse.Namespace) -> int:
    tokenize, model = tokenizer(args), language_model(args, args.stateful)
    if args.warm_up:
        model.engine.warm_up(list(filter(None, read_sentences(args.warm_up, tokenize))))
    lines, sentences = tee(read_sentences(args.input, tokenize))
    scores, total = model.scores(filter(None, sentences)), Score()
    for tokens in lines:
        if not tokens:
            print()
            continue
        score = next(scores)
        total = total.plus(score)
        numbers = f"{score.forward:.4f}", f"{score.backward:.4f}", score.unknown
        print(*numbers, shown(" ".join(tokens)), sep="\t")
    if not total.predictions:
        raise ValueError(f"{name_of(args.input)} has no tokens.")
    sys.stdout.flush()
    print(
        "Perplexity: {:.2f} forward, {:.2f} backward".format(*total.perplexities()),
        f"({total.predictions:,} tokens and sentence ends, {total.unknown:,} of them <UNK>)",
        file=sys.stderr,
    )
    return 0
