"""Write a model at one precision as one file, which opens at once and which processes share."""

import argparse
from pathlib import Path

from ..settings import CPU_PRECISIONS
from .arguments import add_model_argument
from .terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=Path, help="the file to write, such as original.int8.h5")
    add_model_argument(parser)
    add("--precision", choices=CPU_PRECISIONS, default="fp32", help="to pack in (default: fp32)")
    add("--force", action="store_true", help="replace a file that is not a packed model")


def run(args: argparse.Namespace) -> int:
    from ..checkpoints import packed
    from ..checkpoints.sources import files_of, label, read_with_softmax
    from ..files.destination import check_free, require_apart, whole_or_nothing

    def check() -> None:
        check_free(args.output, args.force or packed.is_packed(args.output))

    require_apart([args.output], files_of(args.model))
    with whole_or_nothing(args.output, check) as path:
        weights, softmax = read_with_softmax(args.model)
        packed.write(path, label(args.model), weights, softmax, args.precision)
    size = args.output.stat().st_size / 1e6
    words = f"a softmax over {len(softmax.vocabulary):,} words" if softmax else "no softmax"
    say(f"Wrote {args.output} in {args.precision}, with {words} ({size:,.1f} MB).")
    return 0
