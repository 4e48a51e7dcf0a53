"""The `flash-elmo` command."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from . import bench, elmo, embed, fill, fit, neighbors, predict, score, train, validate
from .terminal import shown

_COMMANDS = {
    "embed": embed,
    "elmo": elmo,
    "train": train,
    "score": score,
    "fill": fill,
    "neighbors": neighbors,
    "fit": fit,
    "predict": predict,
    "validate": validate,
    "bench": bench,
}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="flash-elmo", description="ELMo on fused kernels.")
    parser.add_argument("--version", action="version", version=version("flash-elmo"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        about = command.__doc__
        command.add_arguments(commands.add_parser(name, help=about, description=about))
    args = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # text goes out as it came in, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Leaving by an exception lets a half-written output be removed.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return _COMMANDS[args.command].run(args)
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError, RuntimeError) as error:
        _say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)


def _say(message: str) -> None:
    print(f"flash-elmo: {shown(message)}", file=sys.stderr)
