"""Train a tagger or a text classifier on top of a model."""

import argparse
from itertools import chain
from pathlib import Path

from ..backends import Settings, usable_device
from ..checkpoints.sources import files_of, read_model, read_with_softmax
from ..checkpoints.writer import require_exportable
from ..formats.destination import require_apart, require_room
from ..weights import tensors_of
from .arguments import (
    above_zero,
    add_model_arguments,
    add_tokenizer_arguments,
    fraction,
    positive,
    raw_language,
    require_transfer,
    seed,
    tokenizer,
)
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("train", type=Path, help="tags as .conllu or CoNLL, or classes as .tsv or .csv")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the task's model")
    add("--dev", type=Path, metavar="FILE", help="chooses the epoch (default: a tenth of TRAIN)")
    add("--force", action="store_true", help="replace the model in --out")
    add_model_arguments(parser)
    add_tokenizer_arguments(parser)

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


def run(args: argparse.Namespace) -> int:
    require_transfer()
    from ..transfer import fitting, task_folder
    from ..transfer.options import FitOptions
    from ..transfer.tasks import read_task

    options = FitOptions(
        **{name: getattr(args, name) for name in FitOptions._fields if name in args}
    )
    fine_tunes = options.fine_tunes(1 + len(args.also))
    if "adapt_epochs" in args and not options.adapts:
        raise ValueError("--adapt-epochs has no effect without --ulmfit or --span-objective.")
    if fine_tunes and args.precision != "fp32":
        raise ValueError("--precision is for a frozen biLM. Fine-tuning is in fp32.")
    if any(len(files) > 2 for files in args.also):
        raise ValueError("--also takes one training file, and perhaps its development file.")
    files = [(args.train, args.dev), *((*pair, None)[:2] for pair in args.also)]
    require_apart([args.out], [*filter(None, chain(*files)), *files_of(args.model)])
    with task_folder.claimed(args.out, args.force) as folder:
        tasks = [read_task(train, dev, tokenizer(args)) for train, dev in files]
        if "batch_size" not in args:
            options = options.sized_for(sum(len(task.train) for task in tasks))
        if changes := fine_tunes or options.adapts:
            weights, softmax = read_with_softmax(args.model)
            require_exportable(weights)
        else:
            weights, softmax = read_model(args.model), None
        require_room(folder.parent, 1 + changes * sum(x.nbytes for x in tensors_of(weights)))
        place = usable_device(args.device), Settings(args.precision)
        fitted = fitting.fit(tasks, weights, softmax, options, *place)
        task_folder.save(folder, fitted, args.model, weights, raw_language(args))
    for (train, _), task, score in zip(files, tasks, fitted.scores, strict=True):
        held = f"{len(task.dev):,} development examples"
        print(f"{shown(str(train))}: {task.metric} {100 * score:.2f} on {held}")
    return 0
