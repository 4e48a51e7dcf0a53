"""Train a model on your text, or adapt one to it."""

import argparse
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from ..files.destination import require_apart
from ..training.recipe import Recipe
from .arguments import above_zero, add_input_arguments, fraction, input_of, positive, seed

if TYPE_CHECKING:
    from ..checkpoints.options import ModelOptions

_SIZES = "mini, original, medium, small"
_MINI_FILTERS = (1, 32), (2, 32), (3, 64), (4, 128), (5, 128), (6, 128)
_ADAPTING_RATE = 1e-3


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
    add("--size", help=f"{_SIZES} or an options.json (default: mini)")
    add("--from", dest="start", metavar="MODEL", help="adapt this model, as --model names it")

    add = parser.add_argument_group("learning").add_argument
    add("--epochs", type=above_zero, default=1.0, help="passes over the corpus (default: 1)")
    add(
        "--learning-rate",
        type=above_zero,
        help=f"at its peak (default: {usual.learning_rate}, or {_ADAPTING_RATE} with --from)",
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
    import torch

    # Moments that fade towards zero would otherwise slow the arithmetic on some CPUs.
    torch.set_flush_denormal(True)
    try:
        _train(args)
    finally:
        torch.set_flush_denormal(False)
    return 0


def _train(args: argparse.Namespace) -> None:

    from ..checkpoints.sources import files_of, read_with_softmax
    from ..checkpoints.writer import options_file
    from ..training.initial import fresh_weights
    from ..training.model_folder import files_in
    from ..training.run import Run
    from ..training.shards import shards_of
    from ..training.team import join_team

    adapting = args.start is not None
    if args.learning_rate is None:
        args.learning_rate = _ADAPTING_RATE if adapting else Recipe().learning_rate
    recipe = Recipe(*(getattr(args, name) for name in Recipe._fields))
    files = shards_of(args.corpus, [args.out, *filter(None, [args.heldout])])
    corpus = [input_of(args, file) for file in files]
    inputs = [
        *files,
        *filter(None, [args.heldout]),
        *(files_of(args.start) if adapting else []),
    ]
    require_apart(files_in(args.out), inputs)
    held_out = _held_out(args, files)
    if adapting:
        weights, softmax = read_with_softmax(args.start)
    else:
        weights, softmax = fresh_weights(_options(args.size or "mini"), recipe.seed), None
        size = Path(args.size or "")
        if size.is_file() and size.read_bytes() != options_file(weights):  # or nothing is lost
            require_apart(files_in(args.out), [size])
    sentences = chain.from_iterable(source.sentences() for source in corpus)
    with join_team(args.device) as team:
        saving = args.dtype, args.save_minutes, args.resume, args.force
        job = Run(args.out, recipe, args.epochs, team, adapting, *saving)
        job.train(weights, softmax, sentences, held_out)


def _held_out(args: argparse.Namespace, corpus: list[Path]) -> list[list[str]] | None:
    if (file := args.heldout) is None:
        return None
    if file.resolve() in [part.resolve() for part in corpus]:
        raise ValueError(f"{file} is in the corpus too, so it is not held out.")
    sentences = list(input_of(args, file, shares_flags=True).sentences())
    if not sentences:
        raise ValueError(f"{file} has no tokens.")
    return sentences


def _options(size: str) -> "ModelOptions":
    from ..checkpoints import seeded
    from ..checkpoints.options import parse_options, read_json

    shapes = {"mini": seeded.Shape(384, 192, 1, filters=_MINI_FILTERS), **seeded.PUBLISHED}
    if size.lower() in shapes:
        return parse_options(seeded.options(shapes[size.lower()]), size)
    if not Path(size).is_file():
        raise ValueError(f"--size must be {_SIZES} or an options file, not {size}.")
    return parse_options(read_json(Path(size)), size)
