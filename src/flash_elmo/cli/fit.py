"""Train a tagger, a classifier or a regression on top of a model."""

import argparse
from pathlib import Path

from .arguments import (
    Once,
    above_zero,
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    fraction,
    input_of,
    positive,
    require_extra,
    seed,
)
from .terminal import shown

_PASSED_ON = (
    "labels",
    "dev_labels",
    "label_type",
    "model",
    "word_vectors",
    "device",
    "precision",
    "force",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("train", type=Path, help="tags, classes or scores, in any of the formats below")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the task's model")
    add("--dev", type=Path, metavar="FILE", help="chooses the epoch (default: a tenth of TRAIN)")
    add("--force", action="store_true", help="replace the model in --out")
    add(
        "--label-type",
        metavar="{classes,scores}",
        help="scores fits a regression. With --also, you may give one for each task, as in "
        "scores,classes (default: classes, unless the labels are plainly scores)",
    )
    add_labels_argument(parser)
    add("--dev-labels", type=Path, metavar="FILE", help="those of --dev, if --labels lacks them")
    add_model_arguments(parser)
    add("--word-vectors", type=Path, metavar="FILE", help="join GloVe, word2vec or fastText's")
    add_warm_up_argument(parser)
    add_input_arguments(parser, labels=True, split=False, pairs=True)

    # The defaults are those of `transfer.options`, which only `run` imports.
    add = parser.add_argument_group("learning", argument_default=argparse.SUPPRESS).add_argument
    add("--epochs", type=positive, help="(default: 10)")
    add("--batch-size", type=positive, help="(default: 32), or a tenth of the examples if less")
    add("--learning-rate", type=above_zero, help="the task model's peak (default: 0.005)")
    add("--hidden", type=positive, help="of each direction of its BiLSTM (default: 100)")
    add("--dropout", type=fraction, help="(default: 0.25)")
    add("--seed", type=seed, help="(default: 0)")

    about = "Without any, the biLM is frozen under a learned mix of its layers."
    group = parser.add_argument_group("recipes", about, argument_default=argparse.SUPPRESS)
    add = group.add_argument
    add("--mix-l2", type=above_zero, metavar="WEIGHT", help="pull the mix towards the average")
    add("--at-output", action="store_true", help="add a second mix to the BiLSTM's output")
    add("--fine-tune", action="store_true", help="train the biLM too")
    add("--ulmfit", action="store_true", help="adapt the biLM, then unfreeze it layer by layer")
    add("--lm-loss", type=above_zero, metavar="WEIGHT", help="fine-tune with this much of its loss")
    add("--span-objective", action="store_true", help="first adapt it by predicting phrases")
    add("--adapt-epochs", type=positive, help="for --ulmfit and --span-objective (default: 2)")
    add(
        "--also",
        type=Path,
        nargs="+",
        action="append",
        default=[],
        metavar=("TRAIN", "DEV"),
        help="fine-tune on a further task too, with its own mix and head",
    )


def add_labels_argument(parser: argparse.ArgumentParser) -> None:
    about = "for FASTA: a table with the columns id and label, or FASTA of residues' labels"
    parser.add_argument("--labels", type=Path, action=Once, metavar="FILE", help=about)


def run(args: argparse.Namespace) -> int:
    require_extra("transfer")
    from ..transfer import fit
    from ..transfer.options import FitOptions

    fit(
        input_of(args, args.train),
        args.out,
        dev=args.dev and input_of(args, args.dev),
        also=[[input_of(args, path) for path in files] for files in args.also],
        warm_up=args.warm_up or (),
        progress=lambda line: print(shown(line)),
        **{
            name: getattr(args, name) for name in (*_PASSED_ON, *FitOptions._fields) if name in args
        },
    )
    return 0
