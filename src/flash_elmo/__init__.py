"""ELMo on fused kernels: vectors for words in context, and the words' probabilities.

Quick start:

    import flash_elmo

    model = flash_elmo.load()  # a small English model; or give a folder, a URL or "original"
    texts = ["The minister said he would resign.", "She poured a glass of wine."]

    model.embed(texts, tokenize=True)  # an array of (layers, tokens, model.width) for each text
    model.embed(texts, layers="top", pool="mean", tokenize=True)  # a row for each text
    model.score(texts, tokenize=True)  # each text's log-probability, forward and backward
    model.score_tokens(texts, tokenize=True)  # each token's
    model.fill([["Prices", "___", "high", "."]], [1], candidates=["is", "are"])

`Model` describes these methods. `Elmo`, `ElmoEmbedder`, `ScalarMix` and `batch_to_ids` replace
AllenNLP's. `flash_elmo.transfer` fits classifiers and taggers, and `flash_elmo.nn` has an LSTM for
any torch model.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import errors as _errors
from . import pickled as _pickled

if TYPE_CHECKING:
    from . import compat as compat
    from . import nn as nn
    from . import transfer as transfer
    from .characters import batch_to_ids
    from .elmo import Elmo
    from .embedder import ElmoEmbedder
    from .model import Model, load
    from .nn.switching import accelerate, restore
    from .scalar_mix import ScalarMix
    from .text import tokenize

    __version__: str

__all__ = [
    "Elmo",
    "ElmoEmbedder",
    "Model",
    "ScalarMix",
    "accelerate",
    "batch_to_ids",
    "load",
    "restore",
    "tokenize",
]
_HOMES = {
    "Elmo": "elmo",
    "ElmoEmbedder": "embedder",
    "Model": "model",
    "ScalarMix": "scalar_mix",
    "accelerate": "nn.switching",
    "restore": "nn.switching",
    "batch_to_ids": "characters",
    "load": "model",
    "tokenize": "text",
}

_errors.explain_missing_torch()
_pickled.add_deleted_modules()


def __getattr__(name: str) -> Any:
    """Importing torch takes seconds, and the command must be able to catch Ctrl-C before that."""
    if name == "__version__":
        return import_module("importlib.metadata").version("flash-elmo")
    if name in ("compat", "nn", "transfer"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    """The public names, but only those that this install can give, since `help` gets each."""
    from importlib.util import find_spec

    if not find_spec("torch"):
        return ["Model", "__version__", "load", "tokenize"]
    extras = ["transfer"] if find_spec("seqscore") and find_spec("sklearn") else []
    return [*__all__, "__version__", "compat", "nn", *extras]
