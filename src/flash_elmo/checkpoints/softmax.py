"""The output layer that both directions share, and the words that it ranks, with their files."""

import zlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array, to_numpy
from ..characters import END, MARKS, START
from ..weights import LinearWeights, Weights
from . import folders
from .weight_file import WeightFile

if TYPE_CHECKING:
    from ..backends.cpu.forward import CpuForward
    from ..backends.cpu.layers import Linear

SOFTMAX, VOCABULARY = "softmax.hdf5", "vocab.txt"
FORMAT_VERSION = 1
SPECIAL = (*map(str, MARKS), "<UNK>")  # the first words of every vocabulary
UNKNOWN = 2


class Vocabulary:
    _cased: dict[str, list[int]] | None = None  # the words that casefolding changes

    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(words)
        self._ids = {word: i for i, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def ids(self, words: Iterable[str]) -> np.ndarray:
        return np.array([self._ids.get(word, UNKNOWN) for word in words], np.int64)

    def ids_in_any_case(self, word: str) -> list[int]:
        if self._cased is None:
            cased: dict[str, list[int]] = {}
            for i, known in enumerate(self.words):
                if (folded := known.casefold()) != known:
                    cased.setdefault(folded, []).append(i)
            self._cased = cased
        folded = word.casefold()
        return self._cased.get(folded, []) + ([self._ids[folded]] if folded in self._ids else [])

    def marked_ids(self, sentences: Iterable[list[str]]) -> np.ndarray:
        """The sentences end to end, each between its marks."""
        return np.concatenate([np.r_[START, self.ids(tokens), END] for tokens in sentences])


class Softmax(NamedTuple):
    weight: Array  # (words, width)
    bias: Array
    vocabulary: Vocabulary

    def product(self) -> LinearWeights:
        return LinearWeights(self.weight.T, self.bias)

    def packed(self, backend: "CpuForward") -> "PackedSoftmax":
        return PackedSoftmax(backend.linear(self.product(), backend.precision), self.vocabulary)


class PackedSoftmax(NamedTuple):
    layer: "Linear"
    vocabulary: Vocabulary


def no_softmax(name: str) -> str:
    return (
        f"{name} has no {SOFTMAX}, so it cannot predict words. Give a folder that "
        "`flash-elmo train` wrote: with --from, that adds a softmax to any model."
    )


def attributes(weights: Weights, vocabulary: Vocabulary) -> dict[str, int]:
    """With other weights or other words, a softmax would give nonsense without complaint."""
    projection = to_numpy(weights.stack.layers[-1][0].projection)
    return {
        "format_version": FORMAT_VERSION,
        "weights_crc32": zlib.crc32(projection.tobytes()),
        "vocabulary_crc32": zlib.crc32("\n".join(vocabulary.words).encode()),
    }


def read_softmax(folder: folders.Entry, weights: Weights) -> Softmax | None:
    """The softmax that was trained with these weights, if the folder has one."""
    if not folders.matching(folder, SOFTMAX):
        return None
    file, words = (folders.only(folder, ((name,),)) for name in (SOFTMAX, VOCABULARY))
    vocabulary = Vocabulary(words.read_text(encoding="utf-8-sig", errors="replace").split())
    with folders.open_hdf5(file) as datasets:
        stored, wanted = datasets.attrs, attributes(weights, vocabulary)
        if stored.get("format_version", 0) > FORMAT_VERSION:
            raise ValueError(f"{file} was written by a newer flash-elmo. Upgrade to read it.")
        for name, what in ("weights", "these weights"), ("vocabulary", words):
            if stored.get(f"{name}_crc32") != wanted[f"{name}_crc32"]:
                raise ValueError(
                    f"{file} was not trained with {what}. Use the files of one model, or if "
                    "training was stopped while it saved, run it again with --resume."
                )
        read, size = WeightFile(datasets, str(file), str(words)).read, len(vocabulary)
        width = len(weights.encoder.projection.bias)
        return Softmax(read("softmax/W", size, width), read("softmax/b", size), vocabulary)
