"""A fitted model's folder: JSON, HDF5 and NPY, and so no pickled code."""

import json
import math
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ..characters import TokenLists
from ..checkpoints import folders
from ..checkpoints.reopening import reopen
from ..checkpoints.sources import UNTRAINED, Source, absolute, has_secrets, label, read_model
from ..checkpoints.urls import without_secrets
from ..checkpoints.weight_file import WeightFile
from ..checkpoints.writer import hdf5_bytes, model_files
from ..files.atomic import durable
from ..files.destination import write_or_rescue
from ..files.mapping import mapped_or_read
from ..model import Model, load
from ..text import Tokenizer
from ..training.out_folder import DESCRIPTION, HEADS, STATE, VECTORS, WORDS
from ..weights import digest
from .fitting import Fitted
from .head import Head, HeadShape
from .inputs import Residues
from .word_vectors import WordVectors

FORMAT_VERSION = 5


class Reading(NamedTuple):
    """How the tasks' inputs became vectors, which is how later inputs must."""

    tokenizer: Tokenizer
    proteins: list[bool]  # for each task, whether its tokens are residues
    residues: Residues
    refuses_raw: bool  # false after --no-tokenize
    warm_up: TokenLists
    vectors: WordVectors | None


class Saved(NamedTuple):
    head: Head
    model: Model  # which has read the warm-up
    reading: Reading
    score: float  # on the development set


def save(
    out: Path, folder: Path, fitted: Fitted, source: Source, sha256: str | None, reading: Reading
) -> None:
    """Write `folder`, which will become `out`. A frozen biLM is named, and not copied."""
    files: dict[str, bytes | np.ndarray] = {}
    if fitted.changed:
        files.update(model_files(fitted.changed, "float32"))
    if reading.vectors:
        files[WORDS] = json.dumps(reading.vectors.words).encode()
        files[VECTORS] = reading.vectors.table
    heads = torch.nn.ModuleList(fitted.heads)
    files[HEADS] = hdf5_bytes(heads.state_dict(), "float32", {})
    description = {
        "format_version": FORMAT_VERSION,
        "model": None if fitted.changed else label(absolute(source)).removesuffix(UNTRAINED),
        "model_url_was_cut": not fitted.changed and has_secrets(source),
        "model_sha256": None if fitted.changed else sha256,
        "tokenize": reading.tokenizer.language,
        "tokenizer_version": reading.tokenizer.version,
        "refuses_raw": reading.refuses_raw,
        "proteins": reading.proteins,
        "residues": reading.residues._asdict(),
        "warm_up": reading.warm_up,
        "word_vectors": reading.vectors is not None,
        "development_scores": [None if math.isnan(x) else x for x in fitted.scores],
        "tasks": [head.shape._asdict() for head in fitted.heads],
    }
    write_or_rescue(out, folder, lambda path: _write(path, files, description))


def _write(folder: Path, files: dict[str, bytes | np.ndarray], description: dict[str, Any]) -> None:
    folder.mkdir()
    for name, content in files.items():
        with durable(folder / name) as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                np.save(file, content)
    # The folder's own biLM is hashed as it is read back, since writing it rounds a bias.
    known = description["model_sha256"] or digest(read_model(folder))
    with durable(folder / DESCRIPTION) as file:
        file.write(json.dumps(description | {"model_sha256": known}).encode())


def read_saved(
    folder: Path, task: int, model: Source | None, device: torch.device, precision: str | None
) -> Saved:
    """`task` counts from 1. `model` says where a biLM that the folder only names is now."""
    file = folder / DESCRIPTION
    if not file.is_file():
        raise FileNotFoundError(
            f"{without_secrets(folder)} has no {DESCRIPTION}. Give the --out of `fit`."
        )
    try:
        found = json.loads(file.read_bytes())
        if is_newer := found["format_version"] > FORMAT_VERSION:
            shapes = []
        else:
            shapes = [HeadShape(**fields) for fields in found["tasks"]]
            source, wanted = found["model"], found["model_sha256"]
            residues = Residues(**found.get("residues", {}))
            scores, version = found["development_scores"], found["format_version"]
            proteins = found.get("proteins", [False] * len(shapes))
    except (ValueError, LookupError, TypeError) as error:
        raise folders.damaged(file, "a task's description", repr(error)) from None
    if is_newer:
        raise ValueError(f"{file} was written by a newer flash-elmo. Upgrade to read it.")
    if not 1 <= task <= len(shapes):
        raise ValueError(f"--task is {task}, but {folder} has {len(shapes)}.")
    if model and not source:
        raise ValueError(f"{folder} holds its own biLM. Leave out --model.")
    tokenizer = Tokenizer.stored_in(found, folder)
    loader = partial(load, device=device, precision=precision, softmax=False, sha256=True)
    download = bool(model) or not found.get("model_url_was_cut")
    try:
        bilm = reopen(model or source or folder, wanted, loader, download)
    except FileNotFoundError as error:
        if "--model" in str(error):
            raise
        raise FileNotFoundError(f"{error} If the biLM has moved, add --model.") from None
    if bilm is None:
        name = label(model or source or folder / "weights.hdf5")
        raise ValueError(f"{name} is not the biLM that {folder} was fitted on.")
    if not wanted and (folder / STATE).exists():  # before version 4, its own biLM had no hash
        warnings.warn(
            f"`train` has written into {folder}, so its biLM may not be the one that its task was "
            "fitted on. Fit it again, into another folder.",
            stacklevel=3,
        )
    shape, vectors = shapes[task - 1], None
    if found.get("word_vectors"):
        vectors = _read_vectors(folder, shape.width - bilm.width)
    head = Head(shape, vectors=vectors)
    with folders.open_hdf5(folder / HEADS) as datasets:
        read = WeightFile(datasets, str(folder / HEADS), str(file)).read
        own = head.state_dict().items()
        arrays = {name: read(f"{task - 1}.{_stored(name, version)}", *x.shape) for name, x in own}
    head.load_state_dict({name: torch.from_numpy(x) for name, x in arrays.items()})
    warm_up, score = found.get("warm_up", []), scores[task - 1]
    bilm.warm_up(warm_up)
    # Before version 5, `fit` took raw text as it was, so its models may expect that.
    reading = Reading(
        tokenizer, proteins, residues, bool(found.get("refuses_raw")), warm_up, vectors
    )
    return Saved(head, bilm, reading, math.nan if score is None else score)


def _stored(name: str, version: int) -> str:
    """Before version 3, each direction of the BiLSTM was a module of its own."""
    if version < 3 and (found := re.fullmatch(r"lstm\.(.+?)(_reverse)?", name)):
        return f"lstms.{int(bool(found[2]))}.{found[1]}"
    return name


def _read_vectors(folder: Path, width: int) -> WordVectors:
    """The table is mapped, so that only the rows in use are read."""
    folders.refuse_lfs_pointer(folder / VECTORS)
    try:
        words = json.loads((folder / WORDS).read_bytes())
        table = mapped_or_read(
            partial(np.load, folder / VECTORS, "r"), partial(np.load, folder / VECTORS)
        )
        if table.shape != (len(words), width):
            raise ValueError(f"{table.shape} is not {len(words), width}")
    except (ValueError, TypeError, EOFError) as error:
        raise folders.damaged(folder / VECTORS, f"the table of {WORDS}", str(error)) from None
    return WordVectors(words, table)
