"""Write a model at one precision as one file, which opens at once and which processes share."""

import argparse
import os
from pathlib import Path

from ..settings import CPU_PRECISIONS
from .arguments import add_model_argument
from .terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=Path, help="the file to write, such as original.int8.h5")
    add_model_argument(parser)
    add("--precision", choices=CPU_PRECISIONS, default="fp32", help="to pack in (default: fp32)")
    add("--force", action="store_true", help="replace another model, precision or file")


def run(args: argparse.Namespace) -> int:
    from ..checkpoints.packed import PackedModel, is_packed
    from ..checkpoints.sources import files_of, label, read_with_softmax
    from ..files.destination import check_free, require_apart, whole_or_nothing
    from ..weights import digest

    require_apart([args.output], files_of(args.model))
    check_free(args.output, args.force or is_packed(args.output))
    weights, softmax = read_with_softmax(args.model)
    model = PackedModel.pack(label(args.model), weights, softmax, args.precision, digest(weights))

    def check() -> None:
        check_free(args.output, args.force or is_packed(args.output))
        if args.output.exists() and not args.force:
            model.require_same_as(args.output)

    with whole_or_nothing(args.output, check) as path:
        model.write(path)
        # Truncating a mapped file crashes its readers, and `cp` leaves a read-only file alone.
        # Windows lets nobody truncate one, and would not let us replace a read-only file.
        if os.name == "posix":
            path.chmod(path.stat().st_mode & ~0o222)
    size = args.output.stat().st_size / 1e6
    words = f"a softmax over {len(softmax.vocabulary):,} words" if softmax else "no softmax"
    say(f"Wrote {args.output} in {args.precision}, with {words} ({size:,.1f} MB).")
    return 0
