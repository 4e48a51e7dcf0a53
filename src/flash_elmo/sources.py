"""From a model's name or path to its weights."""

import os
import warnings
from pathlib import Path

from . import seeded
from .checkpoint import PathLike, open_checkpoint
from .weights import Weights

_SEEDED = "seeded:"
_WAYS = "Give a folder with options.json and weights.hdf5, or one of " + ", ".join(
    _SEEDED + name for name in seeded.PUBLISHED
)


def is_untrained(model: PathLike) -> bool:
    return os.fspath(model).startswith(_SEEDED)


def label(model: PathLike) -> str:
    """The model's name, for reports and output files."""
    return os.fspath(model) + (" (untrained)" if is_untrained(model) else "")


def read_model(model: PathLike) -> Weights:
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"The model must be a name or a path, not {type(model).__name__}. {_WAYS}.")
    if is_untrained(model):
        shape = seeded.PUBLISHED.get(os.fspath(model).removeprefix(_SEEDED))
        if shape is None:
            raise ValueError(f"There is no model {model}. {_WAYS}.")
        warnings.warn(f"{model} is untrained: its vectors mean nothing.", stacklevel=3)
        return seeded.checkpoint(shape).weights()
    folder = Path(model).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(f"The model {model} is not a folder. {_WAYS}.")
    with open_checkpoint(_only(folder, "*options.json"), _only(folder, "*.hdf5")) as checkpoint:
        return checkpoint.weights()


def _only(folder: Path, pattern: str) -> Path:
    """The file with the usual name, or else the one that matches, as published files do."""
    usual = folder / ("weights.hdf5" if pattern == "*.hdf5" else "options.json")
    found = [usual] if usual.is_file() else sorted(folder.glob(pattern))
    if not found:
        raise FileNotFoundError(f"{folder} has no {usual.name}.")
    if len(found) > 1:
        names = ", ".join(path.name for path in found)
        raise ValueError(f"{folder} has no {usual.name}, and several files that could be: {names}.")
    return found[0]
