"""Runs a job's tasks on the workers of a Dask cluster, which share the output's file system."""

import io
import os
import pickle
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any, TypeVar

from distributed import Client, KilledWorker, get_worker
from distributed.comm import get_address_host

from .. import threads
from .runner import Runner, perform

T = TypeVar("T")

# A worker takes one task at a time, however many threads it has: the kernels have their own.
_turn = threads.Lock()


class ClusterRunner(Runner):
    is_local = False

    def __init__(self, client: Client) -> None:
        super().__init__(client.get_executor(pure=False), workers=1)
        self._client = client

    def _submit(self, task: Callable[[], T], of: int) -> Future[tuple[T, list[str]]]:
        hosts = Counter(map(get_address_host, self._client.nthreads()))
        self.workers = max(1, hosts.total())  # They may come and go.
        # Dask logs a failed task's arguments, and a model's URL may have a password in it.
        return self._executor.submit(_perform_in_turn, io.BytesIO(pickle.dumps(task)), hosts)


@contextmanager
def connect(address: str) -> Iterator[Runner]:
    with Client(address, set_as_default=False) as client:
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet. Waiting for one.", stacklevel=2)
        try:
            yield ClusterRunner(client)
        except KilledWorker:
            raise RuntimeError(
                "Each worker that took one part of the job died. Do they have enough memory?"
            ) from None
        except CancelledError as error:
            raise RuntimeError(f"The cluster at {address} dropped the job: {error}") from None


def _perform_in_turn(task: io.BytesIO, hosts: Counter[str]) -> tuple[Any, list[str]]:
    with _turn:
        return perform(task.getvalue(), _threads(hosts))


def _threads(hosts: Counter[str]) -> int:
    """Dask sets OMP_NUM_THREADS to 1 unless the user has set it, and MKL_NUM_THREADS likewise."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    if given.isdecimal() and int(given) > 1:
        return int(given)
    return max(1, threads.cores() // max(1, hosts[get_address_host(get_worker().address)]))
