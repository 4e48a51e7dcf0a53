"""simple_elmo's `ElmoModel`, written from a description of its calls and none of its code."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from ..backends import Settings, usable_device
from ..characters import token_lists
from ..checkpoints.reader import PathLike
from ..checkpoints.sources import read_model
from ..engine import Engine, open_engine
from ..engine.batches import check_size, groups_of
from ..formats.allennlp_hdf5 import LAYERS

_NO_SOFTMAX = "flash-elmo does not read the TensorFlow checkpoint, which word substitutes need."


class ElmoModel:
    """Padded float64 arrays for tokenised texts. The keyword arguments are `flash_elmo.load`'s."""

    def __init__(
        self,
        *,
        device: str | torch.device = "cpu",
        stateful: bool = True,
        precision: str = "fp32",
        backend: str = "auto",
        cache_mb: float = 256,
    ) -> None:
        self._device, self._stateful = usable_device(device), stateful
        self._settings = Settings(precision, backend, cache_mb)
        self._engine: Engine | None = None
        self.vector_size = self.n_layers = 0

    def load(
        self, dir_or_zip: PathLike, max_batch_size: int = 32, limit: int = 100, full: bool = False
    ) -> None:
        """Load a model's folder or zip. `limit` has no effect, as no vocabulary is needed."""
        if full:
            raise NotImplementedError(f"{_NO_SOFTMAX} Leave out full=True to get vectors.")
        size, weights = check_size(max_batch_size, "max_batch_size"), read_model(dir_or_zip)
        self._engine = open_engine(weights, self._device, self._settings, self._stateful)
        self._batch_size = size
        self.n_layers, self.vector_size = weights.output_shape()

    def get_elmo_vectors(
        self,
        texts: Iterable[Iterable[str]],
        warmup: bool = True,
        layers: str = "average",
        session: object = None,
    ) -> np.ndarray:
        """(texts, longest, size), or (texts, layers, longest, size) for "all", padded with 0."""
        texts = token_lists(texts, "texts")
        longest = max(map(len, texts), default=0)
        out = np.zeros((len(texts), *self._layer_axis(layers), longest, self.vector_size))
        for row, vectors in zip(out, self._each(texts, warmup, layers), strict=True):
            row[..., : vectors.shape[-2], :] = vectors
        return out

    def get_elmo_vector_average(
        self,
        texts: Iterable[Iterable[str]],
        warmup: bool = True,
        layers: str = "average",
        session: object = None,
    ) -> np.ndarray:
        """Mean vectors of length 1: (texts, size), or (texts, layers, size) for "all"."""
        texts = token_lists(texts, "texts")
        out = np.zeros((len(texts), *self._layer_axis(layers), self.vector_size))
        for row, vectors in zip(out, self._each(texts, warmup, layers), strict=True):
            total = vectors.sum(axis=-2, dtype=np.float64)
            length = np.linalg.norm(total, axis=-1, keepdims=True)
            np.divide(total, length, out=row, where=length != 0)
        return out

    def get_elmo_substitutes(self, data: object, topn: int = 3) -> None:
        raise NotImplementedError(_NO_SOFTMAX)

    def _layer_axis(self, layers: str) -> tuple[int, ...]:
        if layers not in LAYERS:
            raise ValueError(f"layers must be average, top or all, not {layers!r}.")
        return (self.n_layers,) if layers == "all" else ()

    def _each(self, texts: list[list[str]], warmup: bool, layers: str) -> Iterator[np.ndarray]:
        engine = self._engine
        if engine is None:
            raise RuntimeError("No model is loaded. Call load() with its folder or zip first.")
        engine.states.reset_states()
        if warmup and self._stateful and texts:
            engine.embed_batch(texts[: self._batch_size])
        for batch in groups_of(texts, self._batch_size):
            yield from map(LAYERS[layers], engine.embed_batch(batch))
