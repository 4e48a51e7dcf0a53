"""Compares the kernels with what AllenNLP once gave: a user's file, and a published number."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import torch

from ..batches import groups_of
from ..checkpoints.folders import damaged
from ..checkpoints.published import MODELS
from ..checks.tolerance import FP32_LIMIT, RELATIVE_LIMITS, compare
from ..formats import allennlp_hdf5
from ..layout import combined
from ..model import Model
from .validate import Check

# From the ELMo tutorial of AllenNLP 0.9.0: the top layer's cosine distance between the fourth
# tokens, when a new ElmoEmbedder reads these sentences one after the other.
APPLE_TO_CARROT = 0.18020617961883545
_BREAKFASTS = "I ate an apple for breakfast", "I ate a carrot for breakfast"


class Distance(NamedTuple):
    ours: float
    published: float
    ok: bool
    tolerance: float


def is_published_english(model: str) -> bool:
    """Whether this is that model's name, or its weights are in a file with the published name."""
    folder, name = Path(model).expanduser(), MODELS["original"][1].rpartition("/")[2]
    if os.path.isdir(folder):
        return [path.name for path in folder.glob("*.hdf5")] == [name]
    return model.lower() == "original" or model.endswith(name)


def published_distance(model: Model) -> Distance:
    """The model must carry state."""
    model.carried = None
    apple, carrot = (
        torch.from_numpy(model.embed_batch([text.split()])[0][-1, 3]) for text in _BREAKFASTS
    )
    distance = 1 - float(torch.cosine_similarity(apple.double(), carrot.double(), dim=0))
    limit = RELATIVE_LIMITS.get(model.precision, FP32_LIMIT)
    return Distance(distance, APPLE_TO_CARROT, abs(distance - APPLE_TO_CARROT) <= limit, limit)


class Comparison(NamedTuple):
    checks: list[Check]
    lines: int
    batch_size: int
    first_mismatch: int | None  # a line's number, from 1


class OldOutput:
    """The start of a file from `allennlp elmo`, in whole batches, and the text it was made from.

    At least two batches are read, because the second shows whether state is carried alike.
    """

    def __init__(self, path: Path, text: Path, batch_size: int | None, tokens: int) -> None:
        self._path, self._text = path, text
        lines = allennlp_hdf5.lines_at(text)
        if not lines:
            raise ValueError(f"{text} has no tokens.")
        if not path.is_file():
            raise FileNotFoundError(f"{path} is not a file.")
        self._batches: list[list[list[str]]] = []
        self._vectors: list[np.ndarray] = []
        try:
            with h5py.File(path, "r", locking=False) as old:
                self._batch_size = batch_size or int(old.attrs.get("batch_size", 64))
                self._stateful = bool(old.attrs.get("stateful", True))
                for batch in groups_of(self._entries(old, lines), self._batch_size):
                    self._batches.append([sentence for sentence, _ in batch])
                    self._vectors += [vectors for _, vectors in batch]
                    tokens -= sum(map(len, self._batches[-1]))
                    if tokens <= 0 and len(self._batches) > 1:
                        break
        except (OSError, KeyError, RuntimeError) as error:  # h5py raises all three for damage
            raise damaged(path, "an HDF5 file", error) from None

    def compare(self, model: Model, backend: str) -> Comparison:
        """The model must carry state. `backend` is the name under which its checks are listed."""
        ours: list[np.ndarray] = []
        for batch in self._batches:
            if not ours or not self._stateful:
                model.carried = None
            ours += model.embed_batch(batch)
        old = self._vectors
        for x, y in zip(ours, old, strict=True):
            if y.shape != x.shape[-old[0].ndim :]:
                raise ValueError(
                    f"{self._path} has vectors of shape {y.shape}, where this model gives "
                    f"{x.shape}. Was it made with another model?"
                )

        def check(name: str, mine: list[np.ndarray], old: list[np.ndarray]) -> Check:
            x, y = (np.concatenate(part, axis=-2) for part in (mine, old))
            return Check(backend, f"old {name}", compare(x, y, model.precision))

        if old[0].ndim == 3:
            checks = [
                check(f"layer {k}", [x[k] for x in ours], [x[k] for x in old])
                for k in range(len(old[0]))
            ]
        else:  # the file does not say which of the two it holds
            forms = {name: [combined(x, name) for x in ours] for name in ("top", "average")}
            tried = {name: check(name, mine, old) for name, mine in forms.items()}
            name = min(tried, key=lambda name: tried[name].error.relative)
            checks, ours = [tried[name]], forms[name]
        wrong = (i + 1 for i in range(len(old)) if not check("", [ours[i]], [old[i]]).error.ok)
        passed = all(each.error.ok for each in checks)
        return Comparison(checks, len(old), self._batch_size, None if passed else next(wrong, None))

    def _entries(self, old: h5py.File, lines: list[str]) -> Iterator[tuple[list[str], np.ndarray]]:
        index = old.get(allennlp_hdf5.INDEX)
        has_index = isinstance(index, h5py.Dataset) and h5py.check_string_dtype(index.dtype)
        sentences = json.loads(index[0]) if has_index else None
        # AllenNLP took a byte order mark for a part of the first token.
        if allennlp_hdf5.BOM + lines[0] in (old if sentences is None else sentences):
            lines = [allennlp_hdf5.BOM + lines[0], *lines[1:]]
        numbered = sentences is not None or ("0" in old and not all(line in old for line in lines))
        for i, line in enumerate(lines):
            found, sentence = old.get(str(i) if numbered else line), line.split()
            fits = isinstance(found, h5py.Dataset) and found.shape[-2:-1] == (len(sentence),)
            if not fits or found.dtype.kind != "f" or line not in (sentences or [line]):
                raise ValueError(
                    f"{self._path} has no vectors for line {i + 1} of {self._text}. "
                    "Give --text the very file that `allennlp elmo` read."
                )
            yield sentence, np.asarray(found, np.float32)
