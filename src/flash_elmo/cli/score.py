"""Print each sentence's forward and backward log-probability, and the file's perplexity."""

import argparse
import sys
from itertools import tee
from pathlib import Path

from ..formats.lines import name_of
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    warm_up_sentences,
)
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a file of sentences, or - for standard input")
    add_model_arguments(parser)
    parser.add_argument("--stateful", action="store_true", help="carry state, as AllenNLP does")
    add_warm_up_argument(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..engine.batches import SENTENCES_AT_ONCE, groups_of
    from ..language.scoring import Score
    from ..model import load

    source, total = input_of(args, args.input), Score()
    model = load(args.model, args.device, args.stateful, args.precision)
    model.warm_up(warm_up_sentences(args))
    has_ids, (records, ahead) = source.kind() == "fasta", tee(source.records())
    groups = groups_of((record.tokens for record in ahead if record.tokens), SENTENCES_AT_ONCE)
    scores = (score for group in groups for score in model.score(group))
    for record in records:
        if not record.tokens:
            print()
            continue
        score = next(scores)
        total = total.plus(score)
        numbers = f"{score.forward:.4f}", f"{score.backward:.4f}", score.unknown
        print(*numbers, shown(record.key if has_ids else " ".join(record.tokens)), sep="\t")
    if not total.predictions:
        raise ValueError(f"{name_of(args.input)} has no tokens.")
    sys.stdout.flush()
    print(
        "Perplexity: {:.2f} forward, {:.2f} backward".format(*total.perplexities()),
        f"({total.predictions:,} tokens and sentence ends, {total.unknown:,} of them <UNK>)",
        file=sys.stderr,
    )
    return 0
