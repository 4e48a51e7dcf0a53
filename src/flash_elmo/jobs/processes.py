"""Worker processes on this machine, as a `concurrent.futures.Executor`.

Each worker is a new interpreter that talks to one thread here over its standard input and output.
Unlike `ProcessPoolExecutor`'s workers, these end as soon as their parent does, can be stopped in
the middle of a task, and cannot block the pool by dying half way through a result.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import IO, ParamSpec, TypeVar

from ..errors import causes

P = ParamSpec("P")
T = TypeVar("T")

_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class WorkerTraceback(Exception):
    """Where in a worker an error arose, for --traceback."""


class Processes(ThreadPoolExecutor):
    """Tasks go to the idle workers in turn. Shutting down kills the workers."""

    def __init__(self, count: int, threads_each: int) -> None:
        super().__init__(count)
        self._workers: list[subprocess.Popen[bytes]] = []
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads_each))
        try:
            with _interrupts_blocked():
                for _ in range(count):
                    worker = subprocess.Popen(
                        [sys.executable, "-c", _START, *map(str, sys.path)],
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        env=os.environ | limits,
                    )
                    self._workers.append(worker)
                    self._idle.put(worker)
        except BaseException:
            self.shutdown()
            raise

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(self._run, partial(fn, *args, **kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for worker in self._workers:
            worker.kill()
        super().shutdown(cancel_futures=True)
        for worker in self._workers:
            with suppress(OSError), worker:  # Closing its input may find the pipe broken.
                pass
            worker.wait()

    def _run(self, task: Callable[[], T]) -> T:
        request, worker = pickle.dumps(task), self._idle.get()
        assert worker.stdin and worker.stdout
        try:
            _send(request, worker.stdin)
            reply = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            worker.kill()
            raise RuntimeError(
                f"A worker process died (status {worker.wait()}). "
                "If memory ran out, give a smaller number to --workers."
            ) from None
        finally:
            self._idle.put(worker)
        result, errors = pickle.loads(reply)
        for error, cause in pairwise(errors):
            error.__cause__ = cause
        if errors:
            raise errors[0]
        return result


def serve() -> None:
    """A worker's whole life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A stray print must not get among the replies.
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:  # The parent has gone, however it ended.
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            _send(_reply_to(requests.get()), replies)
    finally:
        os._exit(1)


def _reply_to(request: bytes) -> bytes:
    """The task's result, or its error and the causes of that, which a pickle would leave out."""
    try:
        return pickle.dumps((pickle.loads(request)(), []))
    except Exception as error:
        errors = [*map(_picklable, causes(error)), WorkerTraceback(traceback.format_exc())]
        return pickle.dumps((None, errors))


def _picklable(error: BaseException) -> BaseException:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A new process inherits this, so Ctrl-C cannot catch it before it has begun to ignore it."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
