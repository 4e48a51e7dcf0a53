"""simple_elmo's `ElmoModel`, with its calls and none of its code."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..backends import placed, usable_device
from ..batches import check_size, groups_of
from ..characters import MARKS, token_lists
from ..checkpoints.reader import PathLike
from ..checkpoints.softmax import Softmax
from ..checkpoints.sources import label, read_model, read_with_softmax
from ..formats.allennlp_hdf5 import LAYERS
from ..layout import combined
from ..model import Model
from ..settings import Settings
from ..tensors import as_tensors

_STATES_AT_ONCE = 32  # 100 MB of logits, with the published vocabulary
_NO_SOFTMAX = (
    "Word substitutes need the softmax. Turn the TensorFlow checkpoint into a model folder with "
    "`flash-elmo convert`, and load that with full=True."
)


class ElmoModel:
    """Padded float64 arrays for tokenised texts. The keyword arguments are `flash_elmo.load`'s."""

    _softmax: Softmax | None = None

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
        self._model: Model | None = None
        self.vector_size = self.n_layers = self.batch_size = self.max_chars = 0

    def load(
        self, directory: PathLike, max_batch_size: int = 32, limit: int = 100, full: bool = False
    ) -> str:
        """Load a model's folder or zip, and if `full` its softmax. `limit` has no effect."""
        size = check_size(max_batch_size, "max_batch_size")
        weights, softmax = read_with_softmax(directory) if full else (read_model(directory), None)
        if full and softmax is None:
            raise NotImplementedError(f"{_NO_SOFTMAX} Leave out full=True to get vectors.")
        on_device = placed(weights, self._device)
        self._model = Model(label(directory), on_device, self._settings, self._stateful)
        self._softmax = as_tensors(softmax, self._device)
        self.batch_size, self.max_chars = size, weights.encoder.max_characters
        self.n_layers, self.vector_size = self._model.shape
        return "The model is now loaded."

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
        for row, vectors in zip(out, self._vectors_of(texts, warmup, layers), strict=True):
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
        for row, vectors in zip(out, self._vectors_of(texts, warmup, layers), strict=True):
            total = vectors.sum(axis=-2, dtype=np.float64)
            length = np.linalg.norm(total, axis=-1, keepdims=True)
            np.divide(total, length, out=row, where=length != 0)
        return out

    def get_elmo_substitutes(
        self, data: Iterable[str], topn: int = 3, nodelimiters: bool = True
    ) -> list[list[dict[str, Any]]]:
        """For each word of each sentence, a string, what each direction expects in its place."""
        model, softmax = self._model, self._softmax
        if model is None or softmax is None:
            raise NotImplementedError(_NO_SOFTMAX)
        if isinstance(data, str):
            raise TypeError("data must be a list of sentences, not a str.")
        sentences = token_lists((x.split() if isinstance(x, str) else x for x in data), "data")
        count, first = check_size(topn, "topn"), len(MARKS) if nodelimiters else 0
        found = []
        for batch in groups_of(sentences, self.batch_size):
            model.carried = None
            for tokens, layers in zip(batch, model.embed_batch(batch, marks=True), strict=True):
                forward, backward = torch.from_numpy(layers[-1]).to(self._device).chunk(2, dim=1)
                columns = (
                    [softmax.vocabulary.words[i] for i in softmax.vocabulary.ids(tokens)],
                    _likeliest(softmax, forward[:-2], count, first),
                    _likeliest(softmax, backward[2:], count, first),
                )
                keys = "word", "forward", "backward"
                rows = zip(*columns, strict=True)
                found.append([dict(zip(keys, row, strict=True)) for row in rows])
        return found

    def _layer_axis(self, layers: str) -> tuple[int, ...]:
        if layers not in LAYERS:
            raise ValueError(f"layers must be average, top or all, not {layers!r}.")
        return (self.n_layers,) if layers == "all" else ()

    def _vectors_of(
        self, texts: list[list[str]], warmup: bool, layers: str
    ) -> Iterator[np.ndarray]:
        """Each text's vectors. As in simple_elmo, a warm-up runs the first batch an extra time."""
        model = self._model
        if model is None:
            raise RuntimeError("No model is loaded. Call load() with its folder or zip first.")
        model.carried = None
        if warmup and self._stateful and texts:
            model.embed_batch(texts[: self.batch_size])
        for batch in groups_of(texts, self.batch_size):
            yield from (combined(vectors, layers) for vectors in model.embed_batch(batch))


def _likeliest(
    softmax: Softmax, states: Tensor, count: int, first: int
) -> Iterator[dict[str, list[Any]]]:
    """For each state, the `count` likeliest words whose ids are at least `first`.

    As in simple_elmo, `logp` holds logits.
    """
    words = softmax.vocabulary.words
    for some in states.split(_STATES_AT_ONCE):
        logits = softmax.bias.addmm(some, softmax.weight.T)[:, first:]
        best, places = logits.topk(min(count, len(words) - first), dim=1)
        for scores, ids in zip(best.tolist(), (places + first).tolist(), strict=True):
            yield {
                "candidates": ids,
                "candidate_words": [words[i] for i in ids],
                "logp": [round(score, 4) for score in scores],
            }
