"""Write the vectors of each sentence or protein in a file to HDF5, NPZ or Parquet."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..files.destination import require_apart
from ..formats.inputs import TOKENISED, Input
from ..layout import DTYPES, LAYERS
from ..settings import BACKENDS
from ..text import Tokenizer
from ..text.targets import Targets
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    layers,
    require_extra,
    warm_up_sentences,
)
from .targets import add_target_arguments, target_files, targets_of
from .terminal import say
from .workers import add_workers_argument, workers_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a file, or - for standard input")
    parser.add_argument("output", type=Path, help="ends in .hdf5, .h5, .npz or .parquet")
    add_model_arguments(parser)
    parser.add_argument("--backend", choices=BACKENDS, default="auto")
    parser.add_argument("--stateful", action="store_true", help="carry state, as AllenNLP does")

    add_warm_up_argument(parser)
    add_input_arguments(parser)

    add = parser.add_argument_group("output").add_argument
    add(
        "--layers",
        type=layers,
        default="all",
        help=f"{', '.join(LAYERS)}, or one layer's number from 0 (default: all)",
    )
    add("--pool", choices=("none", "mean"), default="none", help="mean: average over the tokens")
    add(
        "--matrix",
        action="store_true",
        help="with --pool or a word's uses: one matrix, and its keys",
    )
    add("--dtype", choices=DTYPES, default="float32", help="of the stored vectors")
    add("--force", action="store_true", help="replace the output if it exists")

    add_target_arguments(parser)

    group = parser.add_argument_group("long jobs")
    add_workers_argument(group)
    add = group.add_argument
    add("--resume", action="store_true", help="go on from where an earlier run stopped")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def run(args: argparse.Namespace) -> int:
    from ..jobs.job import Job, description_to_resume
    from ..jobs.models import ModelChoice

    if args.scheduler:
        _check_cluster(args)
    require_apart([args.output], filter(None, [args.warm_up, *target_files(args)]))
    begun = description_to_resume(args.output, args.matrix, args.force) if args.resume else {}
    if begun:  # It keeps the rules by which it read its input and its warm-up.
        stored = Tokenizer.stored_in(begun, args.output)
        args.tokenizer_version, args.stored_language = stored.version, stored.language
        args.allow_raw = True
        if begun.get("input_format") == "text":  # even a table, which was once read so by default
            args.input_format = args.input_format or "text"
    source = input_of(args, args.input)
    targets = _targets(args, source, begun)
    if args.matrix and args.pool == "none" and not targets:
        raise ValueError("--matrix has one vector in a row, so it needs --pool mean or --word.")
    warm_up = tuple(map(tuple, warm_up_sentences(args)))
    job = Job(
        _with_offsets(source, args, bool(targets)),
        args.output,
        ModelChoice(args.model, args.device, args.stateful, args.precision, args.backend, warm_up),
        args.layers,
        args.pool,
        args.dtype,
        targets,
        args.matrix,
        workers_of(args),
        args.scheduler,
        report=say,
    )
    job.run(args.resume, args.force)
    return 0


def _targets(args: argparse.Namespace, source: Input, begun: dict[str, object]) -> Targets | None:
    targets = targets_of(args, source, args.stored_language if begun and args.language else None)
    if targets and (args.stateful or args.pool != "none"):
        raise ValueError(
            "Choosing a word's uses skips records and tokens, so it cannot go with --stateful "
            "or --pool."
        )
    if targets and "words" in begun and "targets" not in begun:
        # Before format 4, letter case did not depend on the language.
        return Targets(targets.names, targets.by_lemma, None, targets.max_uses)
    return targets


def _with_offsets(source: Input, args: argparse.Namespace, has_targets: bool) -> Input:
    kind = source.kind()
    if args.tokenize and kind in TOKENISED:
        raise ValueError(f"--tokenize is for text, but {args.input} is read as {kind}.")
    return replace(
        source, offsets=kind not in TOKENISED and bool(source.split_sentences or has_targets)
    )


def _check_cluster(args: argparse.Namespace) -> None:
    if args.workers:
        raise ValueError("--scheduler uses the cluster's workers. Leave out --workers.")
    if args.stateful:
        raise ValueError("--stateful takes the input in order, so it cannot run on a cluster.")
    require_extra("dask")
