"""The softmax and the vocabulary, in two files beside a model's own."""

import zlib

from . import folders
from .arrays import Arrays
from .softmax import Softmax, Vocabulary
from .weights import Weights

SOFTMAX, VOCABULARY = "softmax.hdf5", "vocab.txt"
FORMAT_VERSION = 1


def attributes(weights: Weights, vocabulary: Vocabulary) -> dict[str, int]:
    """With other weights or other words, a softmax would give nonsense without complaint."""
    projection = weights.stack.layers[-1][0].projection.float().numpy(force=True)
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
        read, size = Arrays(datasets, str(file), str(words)).read, len(vocabulary)
        width = len(weights.encoder.projection.bias)
        return Softmax(read("softmax/W", size, width), read("softmax/b", size), vocabulary)
