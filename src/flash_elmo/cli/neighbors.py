"""Find the nearest uses of a word in context, or the most similar sentences."""

import argparse
from pathlib import Path

from ..backends import Settings, usable_device
from ..checkpoints.sources import read_model
from ..engine import open_engine
from ..formats.lines import name_of
from ..formats.text import read_sentences
from ..language.neighbors import Query, nearest
from .arguments import add_model_arguments, add_tokenizer_arguments, layers, positive, tokenizer
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("corpus", type=Path, help="one sentence a line, perhaps gzipped, or - for standard input")
    add("--in", dest="sentence", required=True, help="the sentence to compare with")
    add("--word", help="compare the uses of this word, in any letter case")
    add("--top", type=positive, default=10, help="how many to show (default: 10)")
    add(
        "--layers",
        type=layers,
        default="average",
        help="all, top, average, or one layer's number from 0 (default: average)",
    )
    add_model_arguments(parser)
    add_tokenizer_arguments(parser)


def run(args: argparse.Namespace) -> int:
    tokenize = tokenizer(args)
    query = Query(tokenize(args.sentence), args.word, args.layers)
    if not query.tokens:
        raise ValueError("--in has no tokens.")
    if not query.places(query.tokens):
        raise ValueError(
            f"{args.word!r} is not a token of --in. Put spaces around it, or add --tokenize."
        )
    device = usable_device(args.device)
    weights = read_model(args.model).for_layers(args.layers)
    engine = open_engine(weights, device, Settings(args.precision))
    found = nearest(engine, query, read_sentences(args.corpus, tokenize), args.top)
    if not found:
        missing = "tokens" if args.word is None else f"token {args.word!r}"
        raise ValueError(f"{name_of(args.corpus)} has no {missing}.")
    for cosine, line, place, tokens in found:
        marked = [f"[{token}]" if i == place else token for i, token in enumerate(tokens)]
        print(f"{cosine:.4f}", line, shown(" ".join(marked)), sep="\t")
    return 0
