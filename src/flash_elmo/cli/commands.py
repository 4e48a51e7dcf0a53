"""The commands, and the parser that chooses among them."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from . import (
    bench,
    convert,
    elmo,
    embed,
    evaluate,
    export,
    fill,
    fit,
    neighbors,
    predict,
    score,
    train,
    tune,
    validate,
)

_COMMANDS = {
    "embed": embed,
    "elmo": elmo,
    "convert": convert,
    "export": export,
    "train": train,
    "score": score,
    "fill": fill,
    "neighbors": neighbors,
    "fit": fit,
    "predict": predict,
    "evaluate": evaluate,
    "validate": validate,
    "bench": bench,
    "tune": tune,
}


def run(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="flash-elmo", description="ELMo on fused kernels.")
    parser.add_argument("--version", action="version", version=version("flash-elmo"))
    parser.add_argument("--traceback", action="store_true", help="show where a command fails")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        about = command.__doc__
        command.add_arguments(commands.add_parser(name, help=about, description=about))
    args = parser.parse_args(arguments)
    return _COMMANDS[args.command].run(args)
