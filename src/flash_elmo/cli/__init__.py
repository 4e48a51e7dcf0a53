"""The `flash-elmo` command."""

import argparse
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from . import bench, elmo, embed, train, validate

_COMMANDS = {"embed": embed, "elmo": elmo, "train": train, "validate": validate, "bench": bench}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="flash-elmo", description="ELMo on fused kernels.")
    parser.add_argument("--version", action="version", version=version("flash-elmo"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        about = command.__doc__
        command.add_arguments(commands.add_parser(name, help=about, description=about))
    args = parser.parse_args(arguments)
    # Leaving by an exception lets a half-written output be removed.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            return _COMMANDS[args.command].run(args)
    except (OSError, ValueError, RuntimeError) as error:
        _say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    finally:
        signal.signal(signal.SIGTERM, before)


def _say(message: str) -> None:
    """Names from the user's files may hold terminal escapes, which are shown, not obeyed."""
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"flash-elmo: {shown}", file=sys.stderr)
