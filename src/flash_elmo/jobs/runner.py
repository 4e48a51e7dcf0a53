"""Runs a job's tasks: in this process, or on any `concurrent.futures.Executor`."""

import pickle
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .. import threads

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

S = TypeVar("S")
T = TypeVar("T")

_TASKS_PER_WORKER = 3  # in flight, so that a worker never waits for the parent


class Runner(ABC):
    """Hands tasks to `workers` workers. A task and its items must be picklable."""

    is_local = True  # whether the workers are on this machine

    def __init__(self, executor: "Executor", workers: int) -> None:
        self._executor, self.workers = executor, workers

    def in_order(self, task: Callable[[S], T], items: Iterable[S]) -> Iterator[T]:
        """As `map`, with its errors in the same order. It reads only a few items ahead."""
        pending: list[Future[tuple[T, list[str]]]] = []
        items, error = until_error(items)
        for item in items:
            pending.append(self._submit(partial(task, item), self.workers))
            if self._is_full(len(pending)):
                yield _result(pending.pop(0))
        yield from map(_result, pending)
        if error:
            raise error[0]

    def as_finished(self, task: Callable[[S], T], items: list[S]) -> Iterator[T]:
        """The results in any order. Those that are ready come before another task's error."""
        from concurrent.futures import FIRST_COMPLETED, wait

        pending: set[Future[tuple[T, list[str]]]] = set()
        left = items[::-1]
        while left or pending:
            while left and not self._is_full(len(pending)):
                pending.add(self._submit(partial(task, left.pop()), len(items)))
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield from map(
                _result, sorted(done, key=lambda x: x.cancelled() or bool(x.exception()))
            )

    def _is_full(self, pending: int) -> bool:
        return pending >= _TASKS_PER_WORKER * self.workers

    @abstractmethod
    def _submit(self, task: Callable[[], T], of: int) -> "Future[tuple[T, list[str]]]":
        """Have a worker `perform` this task, one of `of` that may run at once."""


class LocalRunner(Runner):
    def _submit(self, task: Callable[[], T], of: int) -> "Future[tuple[T, list[str]]]":
        each = max(1, threads.count() // min(of, self.workers))
        return self._executor.submit(perform, pickle.dumps(task), each)


@contextmanager
def local_runner(workers: int) -> Iterator[Runner | None]:
    """None for a job that runs in this process."""
    if workers == 1:
        yield None
        return
    from .processes import Processes

    with Processes(workers, max(1, threads.count() // workers)) as executor:
        yield LocalRunner(executor, workers)


def perform(task: bytes, thread_count: int) -> tuple[Any, list[str]]:
    """In a worker: a pickled task's result, and the warnings for the parent to show."""
    with threads.using(thread_count), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        return pickle.loads(task)(), [str(warning.message) for warning in caught]


def until_error(items: Iterable[T]) -> tuple[Iterator[T], list[Exception]]:
    """The items, and a list that receives the error that ends them, if one does."""
    errors: list[Exception] = []

    def guarded() -> Iterator[T]:
        try:
            yield from items
        except Exception as error:
            errors.append(error)

    return guarded(), errors


def _result(future: "Future[tuple[T, list[str]]]") -> T:
    result, messages = future.result()
    for message in messages:
        warnings.warn(message, stacklevel=1)  # from one place, so that a repeat is not shown
    return result
