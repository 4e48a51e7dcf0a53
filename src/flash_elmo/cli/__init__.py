"""The `flash-elmo` command. Whatever ends it, it says why in one line and gives a status."""

import io
import os
import select
import sys
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress

from ..errors import MissingTorch, is_out_of_memory
from . import commands
from .signals import Signals
from .terminal import say

_TRACEBACK = "--traceback"


def main(arguments: Sequence[str] | None = None) -> int:
    given = list(sys.argv[1:] if arguments is None else arguments)
    # It may stand before or after the command, and must work before anything is imported.
    if trace := _TRACEBACK in given[: [*given, "--"].index("--")]:
        given.remove(_TRACEBACK)
    if isinstance(sys.stdout, io.TextIOWrapper):  # text goes out as it came in, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    signals = Signals()

    def work() -> int:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            status = commands.run(given)
        print(end="", flush=True)
        return status

    try:
        return signals.run(work)
    except (Exception, KeyboardInterrupt) as error:
        if trace:
            traceback.print_exc()
        # A library may have turned the interrupt into an error of its own.
        stopped = signals.number or isinstance(error, KeyboardInterrupt)
        return signals.report() if stopped else _report(error)


def _report(error: BaseException) -> int:
    unread = isinstance(error, BrokenPipeError) and _reader_has_left()
    try:
        print(end="", flush=True)
    except OSError:  # or Python would try again as it exits, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if unread:  # such as `head`, which has had enough
        return 141
    if is_out_of_memory(error):
        detail = f" ({str(error).splitlines()[0]})" if str(error) else ""
        say(f"error: Out of memory{detail}. Free some, or use a smaller model, batch or input.")
    elif isinstance(error, BrokenPipeError):
        say(f"error: A connection or pipe was closed at its other end ({error}).")
    elif isinstance(error, OSError | ValueError | RuntimeError | MissingTorch):
        say(f"error: {error}")
    else:
        say(f"error: {type(error).__name__}: {error}. Add {_TRACEBACK} to see where.")
    return 2


def _reader_has_left() -> bool:
    """Whether standard output is what broke, and not a socket. Windows cannot tell."""
    with suppress(AttributeError):
        watcher = select.poll()
        watcher.register(1, select.POLLERR | select.POLLHUP)
        return bool(watcher.poll(0))
    return True
