"""The one model that a job's process holds, and how workers come to share its weights."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from ..checkpoints.sources import absolute
from ..model import Model, load
from .runner import Runner

T = TypeVar("T")


@dataclass(frozen=True)
class ModelChoice:
    """The arguments of `load`, and the sentences to warm up on."""

    source: str
    device: str = "cpu"
    stateful: bool = False
    precision: str | None = None
    backend: str = "auto"
    warm_up: tuple[tuple[str, ...], ...] = ()
    to_score: bool = False  # Scores need the softmax, and stored vectors need the weights' hash.
    # A cluster's worker outlives a run, and the model's files may have changed by the next one.
    run: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def gains_from_workers(self) -> bool:
        """Carried state takes the input in order, and a GPU is busy enough with one process."""
        return self.device == "cpu" and self.backend != "reference" and not self.stateful


@lru_cache(maxsize=1)
def loaded(choice: ModelChoice) -> Model:
    model = _load(choice)
    model.warm_up(choice.warm_up)
    return model


@contextmanager
def unloading() -> Iterator[None]:
    """Free this process's model when the job ends."""
    try:
        yield
    finally:
        loaded.cache_clear()


def load_on_workers(
    runner: Runner, choice: ModelChoice, folder: Path, task: Callable[[ModelChoice], T]
) -> tuple[ModelChoice, T]:
    """What the workers' tasks are to call the model, and the result of a `task` that loads it.

    Local workers all map one packed file, which is written to `folder` and removed once they have.
    """
    if not runner.is_local:
        choice = replace(choice, source=absolute(choice.source))
        return choice, next(runner.in_order(task, [choice]))
    path = folder / f"model-{choice.run}.h5"
    try:
        if _pack(choice, path):
            choice = replace(choice, source=str(path.absolute()))
        result, *_ = runner.in_order(task, [choice] * runner.workers)
        return choice, result
    finally:
        with suppress(OSError):  # Windows keeps a mapped file, so there it goes with the folder.
            path.unlink()


def _load(choice: ModelChoice) -> Model:
    model = load(
        choice.source,
        choice.device,
        choice.stateful,
        choice.precision,
        choice.backend,
        softmax=choice.to_score,
        sha256=not choice.to_score,
    )
    if choice.to_score:
        _ = model.vocabulary  # This raises if the model has no softmax.
    return model


def _pack(choice: ModelChoice, path: Path) -> bool:
    """False if the workers are to read the model's own files: it is packed, or cannot be."""
    packed = _load(choice).packed if choice.gains_from_workers else None
    if packed is None or packed.file:
        return False
    packed.write(path)
    return True
