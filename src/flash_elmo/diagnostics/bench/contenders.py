"""The ways to run ELMo that are timed. Each imports its own library, in its own process."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ... import profiling, threads
from ...characters import word_ids
from ...model import load
from .. import allennlp_import, measure

Batch = list[list[str]]

ALLENNLP, ONNX_RUNTIME, PLAIN_TORCH = "AllenNLP", "ONNX Runtime", "plain torch"
OURS, OUR_MODULE = "flash-elmo", "flash-elmo Elmo"


class Contender(NamedTuple):
    name: str
    precision: str
    make: Callable[[], "Runner"]  # It is pickled, and called in the contender's process.

    @property
    def is_ours(self) -> bool:
        return self.name in (OURS, OUR_MODULE)

    @property
    def takes_any_amount(self) -> bool:
        """Whether one call can take a whole corpus, which it sorts and batches by itself."""
        return self.name in (OURS, PLAIN_TORCH)


class Turn(NamedTuple):
    call_seconds: list[float]
    kernel_seconds: dict[str, float]
    peak_bytes: int


class Runner(ABC):
    @abstractmethod
    def embed(self, batch: Batch) -> list[np.ndarray]:
        """Each sentence's (layers, tokens, width). A torch module gives only the layers' mean."""

    def reset(self) -> None:  # noqa: B027
        """Forget any carried state and cached words."""

    def vectors(self, calls: list[Batch]) -> np.ndarray:
        """Those of all the sentences end to end, each from a zero state."""
        found = []
        for batch in calls:
            self.reset()
            found += self.embed(batch)
        measure.wait_for_idle_cores()
        return np.concatenate(found, axis=1)

    def turn(self, calls: list[Batch]) -> Turn:
        self.reset()
        call_seconds = []
        with profiling.kernel_times() as kernel_seconds:
            for batch in calls:
                start = time.perf_counter()
                self.embed(batch)
                call_seconds.append(time.perf_counter() - start)
        measure.wait_for_idle_cores()
        return Turn(call_seconds, dict(kernel_seconds), measure.peak_bytes())


class Loaded(Runner):
    """`load().embed()` with its defaults."""

    def __init__(self, model: str, device: str, precision: str, backend: str = "auto") -> None:
        self._model = load(model, device, precision=precision, backend=backend, softmax=False)

    def embed(self, batch: Batch) -> list[np.ndarray]:
        return self._model.embed(batch)

    def reset(self) -> None:
        self._model.clear_cache()

    def info(self) -> dict[str, Any]:
        return self._model.info


class Module(Runner):
    """AllenNLP's `Elmo`, or ours with the same calls and no word cache. Both carry state."""

    def __init__(self, folder: Path, device: str, is_ours: bool, **options: object) -> None:
        files = str(folder / "options.json"), str(folder / "weights.hdf5")
        if is_ours:
            from ... import elmo as package

            options["cache_mb"] = 0
        else:
            package = allennlp_import.load()
        self.elmo = package.Elmo(*files, 1, **options).eval().to(device)  # type: ignore[arg-type]
        self.batch_to_ids, self._device = package.batch_to_ids, device

    def embed(self, batch: Batch) -> list[np.ndarray]:
        import torch

        with torch.no_grad():
            (mixed,) = self.elmo(self.batch_to_ids(batch).to(self._device))["elmo_representations"]
        return _unpadded(mixed.cpu().numpy()[:, None], batch)

    def reset(self) -> None:
        self.elmo._elmo_lstm._elmo_lstm.reset_states()


class Exported(Runner):
    """The file that `flash-elmo export` writes, in ONNX Runtime."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads.count()
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._characters = self._session.get_inputs()[0].shape[2]

    def embed(self, batch: Batch) -> list[np.ndarray]:
        lengths = np.array([len(sentence) for sentence in batch])
        is_token = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros((*is_token.shape, self._characters), np.int64)
        ids[is_token] = word_ids(list(chain(*batch)), self._characters)
        return _unpadded(self._session.run(["layers"], {"ids": ids})[0], batch)


def _unpadded(layers: np.ndarray, batch: Batch) -> list[np.ndarray]:
    return [own[:, : len(sentence)] for own, sentence in zip(layers, batch, strict=True)]
