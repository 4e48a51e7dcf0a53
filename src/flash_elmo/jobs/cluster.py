"""Embeds a job's parts on the workers of a Dask cluster, which share the output's file system."""

import os
import secrets
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import lru_cache

from distributed import Client, KilledWorker, as_completed, get_worker
from distributed.comm import get_address_host

from .. import threads
from ..checkpoints.sources import absolute
from ..formats.writer import Writer
from .runner import LocalRunner, ModelChoice, ModelFacts, Report
from .workspace import Workspace

# A worker takes one part at a time, however many threads it has: the kernels have their own.
_turn = threads.Lock()


class ClusterRunner:
    def __init__(self, client: Client, choice: ModelChoice) -> None:
        self._client = client
        self._model = choice._replace(source=absolute(choice.source)), secrets.token_hex(8)

    def facts(self) -> ModelFacts:
        facts, cautions = self._client.submit(_facts, *self._model).result()
        for caution in cautions:
            warnings.warn(caution, stacklevel=2)
        return facts

    def run(
        self, workspace: Workspace, writer: Writer, todo: dict[int, int], report: Report
    ) -> None:
        hosts = Counter(map(get_address_host, self._client.nthreads()))
        given = *self._model, workspace, writer, hosts
        tasks = (self._client.submit(_write, *given, number) for number in todo)
        for task in as_completed(tasks, loop=self._client.loop):
            number = task.result()
            workspace.mark_done(number)
            report(todo[number])


@contextmanager
def connect(address: str, choice: ModelChoice) -> Iterator[ClusterRunner]:
    with Client(address, set_as_default=False) as client:
        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet. Waiting for one.", stacklevel=2)
        try:
            yield ClusterRunner(client, choice)
        except KilledWorker:
            raise RuntimeError(
                "Each worker that took one part of the job died. Do they have enough memory?"
            ) from None
        except CancelledError as error:
            raise RuntimeError(f"The cluster at {address} dropped the job: {error}") from None


def _threads(hosts: Counter[str]) -> int:
    """Dask sets OMP_NUM_THREADS to 1 unless the user has set it, and MKL_NUM_THREADS likewise."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    if given.isdecimal() and int(given) > 1:
        return int(given)
    return max(1, threads.cores() // max(1, hosts[get_address_host(get_worker().address)]))


@lru_cache(maxsize=1)
def _runner(choice: ModelChoice, run: str) -> LocalRunner:
    """This worker's one model. It is read again for a new run, as its files may have changed."""
    return LocalRunner(choice)


def _facts(choice: ModelChoice, run: str) -> tuple[ModelFacts, list[str]]:
    with _turn, warnings.catch_warnings(record=True) as cautions:
        warnings.simplefilter("always", UserWarning)
        return _runner(choice, run).facts(), [str(caution.message) for caution in cautions]


def _write(
    choice: ModelChoice,
    run: str,
    workspace: Workspace,
    writer: Writer,
    hosts: Counter[str],
    number: int,
) -> int:
    if not workspace.folder.is_dir():
        raise FileNotFoundError(
            f"A worker cannot see {workspace.folder}. Put the output on a shared file system."
        )
    with _turn, threads.using(_threads(hosts)):
        runner, wanted = _runner(choice, run), writer.description
        facts = runner.facts()
        if (facts.digest, facts.precision) != (wanted["model_sha256"], wanted["precision"]):
            raise ValueError(f"{choice.source} is not the same model on every worker.")
        if facts.arithmetic_version != wanted.get(f"{facts.precision}_version", 1):
            raise ValueError("The workers have different releases of flash-elmo.")
        runner.write(workspace.part(number), writer)
    return number
