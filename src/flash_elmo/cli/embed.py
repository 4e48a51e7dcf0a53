"""Write the vectors of each sentence or protein in a file to HDF5, NPZ or Parquet."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..files.destination import require_apart
from ..formats.inputs import TOKENISED, Input
from ..layout import DTYPES, LAYERS
from ..settings import BACKENDS
from .arguments import (
    add_input_arguments,
    add_model_arguments,
    add_warm_up_argument,
    input_of,
    layers,
    warm_up_sentences,
)

if TYPE_CHECKING:
    from ..jobs.job import Job
    from ..jobs.runner import Runner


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
        "--word",
        action="append",
        default=[],
        help="keep only this word's vectors, in any letter case; may be repeated",
    )
    add("--matrix", action="store_true", help="with --pool or --word: one matrix, and its keys")
    add("--dtype", choices=DTYPES, default="float32", help="of the stored vectors")
    add("--force", action="store_true", help="replace the output if it exists")

    add = parser.add_argument_group("long jobs").add_argument
    add("--resume", action="store_true", help="go on from where an earlier run stopped")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, and write Parquet")


def run(args: argparse.Namespace) -> int:
    from ..jobs.job import Job, tokenizer_to_resume
    from ..jobs.runner import ModelChoice

    if args.word and (args.stateful or args.pool != "none"):
        raise ValueError(
            "--word skips records and tokens, so it cannot go with --stateful or --pool."
        )
    if any(word.split() != [word] for word in args.word):
        raise ValueError("--word takes one word. Repeat the flag for several.")
    if args.matrix and args.pool == "none" and not args.word:
        raise ValueError("--matrix has one vector in a row, so it needs --pool mean or --word.")
    require_apart([args.output], filter(None, [args.warm_up]))
    if args.resume:
        args.tokenizer_version = tokenizer_to_resume(args.output, args.matrix, args.force)
    warm_up = tuple(map(tuple, warm_up_sentences(args)))
    model = ModelChoice(
        args.model, args.device, args.stateful, args.precision, args.backend, warm_up
    )
    stored = args.layers, args.pool, args.dtype, tuple(args.word), args.matrix
    job = Job(_input(args), args.output, model, *stored)
    with _runner(job, args.scheduler) as runner:
        job.run(runner, args.resume, args.force)
    return 0


def _input(args: argparse.Namespace) -> Input:
    source = input_of(args, args.input)
    kind = source.kind()
    if args.tokenize and kind in TOKENISED:
        raise ValueError(f"--tokenize is for text, but {args.input} is read as {kind}.")
    return replace(
        source, offsets=kind not in TOKENISED and bool(source.split_sentences or args.word)
    )


def _runner(job: "Job", scheduler: str | None) -> AbstractContextManager["Runner"]:
    from ..jobs.runner import LocalRunner

    if scheduler is None:
        return nullcontext(LocalRunner(job.model))
    if job.output.suffix.lower() != ".parquet":
        raise ValueError(f"A cluster writes only Parquet. End {job.output} in .parquet.")
    if job.model.stateful:
        raise ValueError("--stateful takes the input in order, so it cannot run on a cluster.")
    if not find_spec("distributed"):
        raise ValueError("--scheduler needs an extra: pip install 'flash-elmo[dask]'.")
    from ..jobs.cluster import connect

    return connect(scheduler, job.model)
