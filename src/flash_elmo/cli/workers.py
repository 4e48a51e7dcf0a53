"""The --workers flag of `embed` and `score`."""

import argparse
import os

from .arguments import positive


def add_workers_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--workers",
        type=positive,
        metavar="N",
        help="divide the job among N processes, or with 1 start none "
        "(default: chosen from the cores, the memory and the size of the job)",
    )


def workers_of(args: argparse.Namespace) -> int | None:
    if args.workers is None:
        return None
    if args.stateful and args.workers > 1:
        raise ValueError("--stateful takes the input in order, so it cannot use several --workers.")
    if args.workers > (most := max(32, 4 * (os.cpu_count() or 1))):
        raise ValueError(f"--workers can be at most {most} on this machine.")
    return args.workers
