"""The output folder: the model's files, and the one file that a resumed run reads."""

import pickle
from pathlib import Path
from typing import Any

import torch

from ..arrays import to_numpy
from ..checkpoints.folders import damaged
from ..checkpoints.softmax import SOFTMAX, VOCABULARY, Softmax, attributes
from ..checkpoints.writer import hdf5_bytes, model_files
from ..files.atomic import replacing
from ..weights import Weights, map_tensors
from .out_folder import MODEL, STATE, require_free

FORMAT_VERSION = 1


def files_in(folder: Path) -> list[Path]:
    """Those that a run replaces."""
    return [folder / name for name in (STATE, *MODEL)]


def earlier_state(folder: Path, resume: bool, force: bool) -> dict[str, Any] | None:
    goes_on = resume and (folder / STATE).exists()
    require_free(folder, "train", force or goes_on)
    return _read(folder / STATE) if goes_on else None


def write_state(folder: Path, state: dict[str, Any]) -> None:
    with replacing(folder / STATE) as file:
        torch.save({"format_version": FORMAT_VERSION, **state}, file)


def export(folder: Path, weights: Weights, softmax: Softmax, dtype: str) -> None:
    """Each file appears whole or not at all."""
    weight, bias, vocabulary = softmax
    checks = attributes(
        map_tensors(lambda x: to_numpy(x).astype(dtype, copy=False), weights), vocabulary
    )
    contents = model_files(weights, dtype) | {
        VOCABULARY: "".join(f"{word}\n" for word in vocabulary.words).encode(),
        SOFTMAX: hdf5_bytes({"softmax/W": weight, "softmax/b": bias}, dtype, checks),
    }
    for name in MODEL:
        with replacing(folder / name) as file:
            file.write(contents[name])


def _read(file: Path) -> dict[str, Any]:
    try:
        state = torch.load(file, map_location="cpu", weights_only=True)
        version = state["format_version"]
    except (RuntimeError, pickle.UnpicklingError, EOFError, LookupError, OSError) as error:
        raise damaged(file, "a training state", error, brief=True) from None
    if version > FORMAT_VERSION:
        raise ValueError(f"{file} was written by a newer flash-elmo. Upgrade to resume it.")
    return state
