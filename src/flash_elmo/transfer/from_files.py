"""`fit`: from labelled files to a task model and its folder."""

import os
import warnings
from collections.abc import Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from ..backends import Settings, usable_device
from ..characters import TokenLists
from ..checkpoints.sources import Source, files_of, read_model, read_with_softmax
from ..checkpoints.writer import require_exportable
from ..files.destination import require_apart, require_room
from ..formats.inputs import Input, format_of
from ..settings import DEFAULT_MODEL
from ..weights import tensors_of
from . import fitting, task_folder
from .inputs import File, Flags, Texts, language_of, records_of, with_own_columns
from .labelled import is_protein, texts_of
from .options import FitOptions
from .scores import metric_of
from .task_model import TaskModel
from .tasks import Task, read_task
from .word_vectors import WordVectors, read_word_vectors

PathLike = str | os.PathLike[str]


def fit(
    train: File,
    out: PathLike | None = None,
    *,
    dev: File | None = None,
    also: Iterable[File | Iterable[File]] = (),
    labels: PathLike | None = None,
    model: Source = DEFAULT_MODEL,
    word_vectors: PathLike | None = None,
    warm_up: PathLike | Texts = (),
    tokenize: bool = False,
    language: str | None = None,
    device: str | torch.device = "cpu",
    precision: str = "fp32",
    force: bool = False,
    progress: bool | fitting.Say | None = None,
    **flags: Any,
) -> TaskModel:
    """Train a tagger or a classifier on a labelled file, and write it to the folder `out`, if any.

    The keywords are the flags of `flash-elmo fit`, such as `epochs=3` or `text_column="review"`.
    With `pair_column`, each row has two texts and one label for both.
    `progress=True` prints the lines that the command does, and a callable is given each of them.
    """
    reader = Flags(**{name: flags.pop(name) for name in Flags._fields if name in flags})
    options, language = FitOptions.checked(flags), language_of(tokenize, language)
    given = [(train, dev), *map(_with_dev, [also] if isinstance(also, str | os.PathLike) else also)]
    files = with_own_columns(
        [(reader.input(a, language), reader.input(b, language) if b else None) for a, b in given]
    )
    proteins = [is_protein(source) for source, _ in files]
    table, vector_file = (None if x is None else Path(x) for x in (labels, word_vectors))
    if table and not any(proteins):
        raise ValueError("--labels is for FASTA. Other files hold their own labels.")
    if (fine_tunes := options.fine_tunes(len(files))) and precision != "fp32":
        raise ValueError("--precision is for a frozen biLM. Fine-tuning is in fp32.")
    place = usable_device(device), Settings(precision)
    say: fitting.Say = progress if callable(progress) else print if progress else lambda line: None
    if out is not None:
        read = [source.path for source in chain(*files) if source]
        read += [Path(warm_up)] if isinstance(warm_up, str | os.PathLike) else []
        require_apart([Path(out)], [*read, *filter(None, (table, vector_file)), *files_of(model)])
    with nullcontext() if out is None else task_folder.claimed(Path(out), force) as folder:
        tasks = [read_task(*both, table) for both in files]
        if "batch_size" not in flags:
            options = options.sized_for(sum(len(task.train) for task in tasks))
        if changes := fine_tunes or options.adapts:
            weights, softmax = read_with_softmax(model)
            require_exportable(weights)
        else:
            weights, softmax = read_model(model), None
        warm = _warm_up(warm_up, files[0][0])
        vectors = _word_vectors(vector_file, tasks, say) if vector_file else None
        reading = task_folder.Reading(language, proteins, warm, vectors)
        if folder:
            size = changes * sum(x.nbytes for x in tensors_of(weights))
            require_room(folder.parent, 1 + size + (vectors.table.nbytes if vectors else 0))
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
            fitted = fitting.fit(tasks, weights, softmax, options, *place, say, vectors, warm)
        if folder:
            task_folder.save(folder, fitted, _named(model), weights, reading)
    for (source, _), task, score in zip(files, tasks, fitted.scores, strict=True):
        held = f"{len(task.dev):,} development {'pairs' if task.has_pairs else 'examples'}"
        say(f"{source.path}: {metric_of(task.kind)} {100 * score:.2f} on {held}")
    first = task_folder.Saved(fitted.heads[0], fitted.changed or weights, reading, fitted.scores[0])
    return TaskModel(first, 1, *place)


def _with_dev(files: File | Iterable[File]) -> tuple[File, File | None]:
    train, *dev = [files] if isinstance(files, str | os.PathLike | Input) else files
    if len(dev) > 1:
        raise ValueError("--also takes one training file, and perhaps its development file.")
    return train, dev[0] if dev else None


def _named(model: Source) -> str:
    """As --model would name it. A `Path` is never a model's name."""
    if isinstance(model, tuple | list):
        return ",".join(os.fspath(part) for part in model)
    return model if isinstance(model, str) else os.path.abspath(os.path.expanduser(model))


def _warm_up(given: PathLike | Texts, like: Input) -> TokenLists:
    if isinstance(given, str | os.PathLike):
        kind = "fasta" if is_protein(like) and not format_of(Path(given)) else None
        return list(Input(Path(given), kind, like.language).sentences())
    return [x.tokens for x in records_of(given, "warm_up", like.language, is_protein(like))]


def _word_vectors(file: Path, tasks: list[Task], say: fitting.Say) -> WordVectors:
    vectors = read_word_vectors(file)
    rows = vectors.rows(token for task in tasks for x in texts_of(task.train) for token in x)
    said = f"{file} has vectors for {(share := (rows >= 0).mean()):.0%} of the training tokens."
    if share < 1 / 2:
        warnings.warn(f"{said} Is it in their language, and are they tokenised?", stacklevel=3)
    else:
        say(said)
    return vectors
