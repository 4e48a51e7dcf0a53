"""Train a model on your text, or adapt one to it."""

import argparse
from pathlib import Path

from ..training.recipe import ADAPTING_RATE, SIZES, Recipe
from .arguments import above_zero, add_input_arguments, fraction, input_of, positive, seed

_PASSED_ON = "start", "size", "device", "epochs", "dtype", "save_minutes", "resume", "force"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, usual = parser.add_argument, Recipe()
    add("corpus", type=Path, nargs="+", help="files, folders of them, or patterns")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder for the model")
    add(
        "--heldout",
        type=Path,
        metavar="FILE",
        help="text to measure on (default: a sample that is kept out of the corpus)",
    )
    add("--device", default="cpu", help="a torch device (default: cpu)")
    add_input_arguments(parser)

    add = parser.add_mutually_exclusive_group().add_argument
    add("--size", help=f"{SIZES} or an options.json (default: mini)")
    add("--from", dest="start", metavar="MODEL", help="adapt this model, as --model names it")

    add = parser.add_argument_group("learning").add_argument
    add("--epochs", type=above_zero, default=1.0, help="passes over the corpus (default: 1)")
    add(
        "--learning-rate",
        type=above_zero,
        help=f"at its peak (default: {usual.learning_rate}, or {ADAPTING_RATE} with --from)",
    )
    for name, kind, about in (
        ("vocabulary", positive, "how many of the commonest words to predict"),
        ("batch_size", positive, "rows of text read side by side, by all processes together"),
        ("unroll", positive, "tokens of each row in a step, and how far back gradients reach"),
        ("samples", positive, "words in a step's sampled softmax"),
        ("dropout", fraction, "on each LSTM layer's output"),
        ("weight_decay", fraction, "as in AdamW"),
        ("clip", above_zero, "the largest norm of a step's gradient"),
        ("seed", seed, "of the first weights, the samples and the dropout"),
    ):
        flag, default = "--" + name.replace("_", "-"), getattr(usual, name)
        add(flag, type=kind, default=default, help=f"{about} (default: {default})")

    group = parser.add_argument_group("saving")
    add = group.add_argument
    add("--dtype", choices=("float32", "float16"), default="float32", help="of the stored matrices")
    add("--save-minutes", type=above_zero, default=10.0, help="between saves (default: 10)")
    add = group.add_mutually_exclusive_group().add_argument
    add("--resume", action="store_true", help="go on from the last save, if there is one")
    add("--force", action="store_true", help="replace the model in --out")


def run(args: argparse.Namespace) -> int:
    from ..training.from_files import train
    from ..training.out_folder import STATE
    from ..training.shards import shards_of

    if args.learning_rate is None:
        args.learning_rate = Recipe().learning_rate if args.start is None else ADAPTING_RATE
    if args.resume and args.language and (args.out / STATE).exists():
        args.stored_language = args.language.lower()  # The saved state says how to read it.
    files = shards_of(args.corpus, [args.out, *filter(None, [args.heldout])])
    train(
        [input_of(args, file) for file in files],
        args.heldout and input_of(args, args.heldout, shares_flags=True),
        args.out,
        Recipe(*(getattr(args, name) for name in Recipe._fields)),
        **{name: getattr(args, name) for name in _PASSED_ON},
    )
    return 0
