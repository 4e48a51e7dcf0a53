"""Holds an object in a process of its own, which gives it its own threads and peak memory."""

import os
import pickle
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


class Worker(AbstractContextManager):
    """The process calls `make()` while its parent goes on, so several can load at once."""

    def __init__(self, make: Callable[[], object], threads: int) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        )
        self._send(make)

    def wait_until_made(self) -> None:
        self._receive()

    def call(self, method: str, *arguments: object) -> Any:
        self._send((method, arguments))
        return self._receive()

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `_receive` reports that the process has ended.
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process.stdout
        try:
            result, failure = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            failure = f"its process ended with status {self._process.wait()}. Is memory short?"
        if failure:
            raise RuntimeError(failure)
        return result

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()


class InProcess(AbstractContextManager):
    """The same interface with no process, for contenders that share one GPU."""

    def __init__(self, make: Callable[[], object], threads: int) -> None:
        self._make = make
        self._held: object = None

    def wait_until_made(self) -> None:
        self._held = self._make()

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self._held, method)(*arguments)

    def __exit__(self, *_: object) -> None:
        self._held = None


def serve() -> None:
    """The worker's side. It ends when its parent closes the pipe, or dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, and ends us.
    warnings.simplefilter("ignore")  # The parent has read the same model, and has warned.
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the replies.

    def reply(result: object, failure: str | None = None) -> None:
        replies.write(pickle.dumps((result, failure)))
        replies.flush()

    with suppress(BrokenPipeError), replies:
        try:
            held = pickle.load(requests)()
            reply(None)
            while True:
                method, arguments = pickle.load(requests)
                reply(getattr(held, method)(*arguments))
        except Exception as error:  # Its class may be one that the parent has not imported.
            reply(None, f"{type(error).__name__}: {error}")
