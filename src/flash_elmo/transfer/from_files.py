"""`fit`: from labelled files to a task model and its folder."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from ..backends import usable_device
from ..characters import TokenLists
from ..checkpoints.sources import Source, files_of, read_with_softmax
from ..checkpoints.writer import require_exportable
from ..files.destination import require_apart, require_room, whole_or_nothing
from ..formats.inputs import Input, format_of
from ..model import load
from ..settings import DEFAULT_MODEL, Settings
from ..text import Tokenizer, raw_language
from ..training.out_folder import DESCRIPTION, require_free
from ..weights import tensors_of
from . import fitting, task_folder
from .inputs import File, Flags, Residues, Texts, records_of, with_own_columns
from .labelled import takes_labels, texts_of
from .options import FitOptions
from .schemes import LABEL_TYPES
from .scores import named_score
from .task_model import TaskModel
from .tasks import Task, read_tasks
from .word_vectors import WordVectors, read_word_vectors

PathLike = str | os.PathLike[str]


def fit(
    train: File,
    out: PathLike | None = None,
    *,
    dev: File | None = None,
    also: Iterable[File | Iterable[File]] = (),
    labels: PathLike | None = None,
    dev_labels: PathLike | None = None,
    label_type: str | Sequence[str] | None = None,
    model: Source = DEFAULT_MODEL,
    word_vectors: PathLike | None = None,
    warm_up: PathLike | Texts = (),
    tokenize: bool = False,
    language: str | None = None,
    device: str | torch.device = "cpu",
    precision: str | None = None,
    force: bool = False,
    progress: bool | fitting.Say | None = None,
    **flags: Any,
) -> TaskModel:
    """Train a tagger, a classifier or a regression on a labelled file, and write it to any `out`.

    The keywords are the flags of `flash-elmo fit`, such as `epochs=3` or `text_column="review"`.
    With `pair_column`, each row has two texts and one label for both.
    `progress=True` prints the lines that the command does, and a callable is given each of them.
    """
    reader = Flags(**{name: flags.pop(name) for name in Flags._fields if name in flags})
    options, language = FitOptions.checked(flags), raw_language(tokenize, language)
    given = [(train, dev), *map(_with_dev, [also] if isinstance(also, str | os.PathLike) else also)]
    files = with_own_columns(
        [(reader.input(a, language), reader.input(b, language) if b else None) for a, b in given]
    )
    first, label_types = files[0][0], _label_types(label_type)
    others = [None if x is None else Path(x) for x in (labels, dev_labels, word_vectors)]
    table, dev_table, vector_file = others
    if dev_table and not any(source and takes_labels(source) for _, source in files):
        raise ValueError("--dev-labels is for a --dev file that is FASTA.")
    if table and not any(takes_labels(source) for source, _ in files):
        raise ValueError("--labels is for FASTA. Other files hold their own labels.")
    settings = Settings("fp32" if precision is None else precision)
    if (fine_tunes := options.fine_tunes(len(files))) and settings.precision != "fp32":
        raise ValueError("--precision is for a frozen biLM. Fine-tuning is in fp32.")
    place = usable_device(device)
    say: fitting.Say = progress if callable(progress) else print if progress else lambda line: None
    if out is not None:
        read = [source.path for source in chain(*files) if source]
        read += [Path(warm_up)] if isinstance(warm_up, str | os.PathLike) else []
        require_apart([Path(out)], [*read, *filter(None, others), *files_of(model)])
    with _folder_for(out, force) as folder:
        tasks = read_tasks(files, table, label_types, dev_table)
        if "batch_size" not in flags:
            options = options.sized_for(sum(len(task.train) for task in tasks))
        warm, size = _warm_up(warm_up, first), 1
        if changes := fine_tunes or options.adapts:
            weights, softmax = read_with_softmax(model)
            require_exportable(weights)
            size += sum(x.nbytes for x in tensors_of(weights))
        else:
            bilm = load(model, place, precision=precision, softmax=False, sha256=bool(folder))
            bilm.warm_up(warm)
        vectors = _word_vectors(vector_file, tasks, say) if vector_file else None
        reading = task_folder.Reading(
            Tokenizer(first.language),
            [source.is_protein for source, _ in files],
            Residues(first.drop_gaps, first.keep_gaps),
            first.refuse_raw,
            warm,
            vectors,
        )
        if folder:
            require_room(folder.parent, size + (vectors.table.nbytes if vectors else 0))
        with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
            if changes:
                fitted, bilm = fitting.fit_changing(
                    tasks, weights, softmax, options, place, settings, say, vectors, warm
                )
            else:
                fitted = fitting.fit_frozen(tasks, bilm, options, place, say, vectors)
        if out is not None and folder:
            task_folder.save(Path(out), folder, fitted, model, bilm.sha256, reading)
    for (source, _), task, score in zip(files, tasks, fitted.scores, strict=True):
        held = f"{len(task.dev):,} development {'pairs' if task.has_pairs else 'examples'}"
        say(f"{source.path}: {named_score(task.kind, score)} on {held}")
    return TaskModel(task_folder.Saved(fitted.heads[0], bilm, reading, fitted.scores[0]), 1, place)


def _folder_for(out: PathLike | None, force: bool) -> AbstractContextManager[Path | None]:
    if out is None:
        return nullcontext()
    path = Path(out)
    return whole_or_nothing(path, lambda: require_free(path, "fit", force), last=DESCRIPTION)


def _label_types(given: str | Sequence[str] | None) -> list[str]:
    types = given.split(",") if isinstance(given, str) else list(given or ())
    if not all(label_type in LABEL_TYPES for label_type in types):
        raise ValueError(f"--label-type must be classes or scores, not {given!r}.")
    return types


def _with_dev(files: File | Iterable[File]) -> tuple[File, File | None]:
    train, *dev = [files] if isinstance(files, str | os.PathLike | Input) else files
    if len(dev) > 1:
        raise ValueError("--also takes one training file, and perhaps its development file.")
    return train, dev[0] if dev else None


def _warm_up(given: PathLike | Texts, like: Input) -> TokenLists:
    residues = Residues(like.drop_gaps, like.keep_gaps)
    if not isinstance(given, str | os.PathLike):
        cut = residues if like.is_protein else Tokenizer(like.language)
        return [record.tokens for record in records_of(given, "warm_up", cut)]
    path = Path(given)
    kind = "fasta" if like.kind() == "fasta" and not format_of(path) else None
    source = replace(like, path=path, format=kind, residues=like.is_protein, pair_column=None)
    if path != like.path:
        source = replace(source, text_column=None)
    return list(source.sentences())


def _word_vectors(file: Path, tasks: list[Task], say: fitting.Say) -> WordVectors:
    vectors = read_word_vectors(file)
    rows = vectors.rows(token for task in tasks for x in texts_of(task.train) for token in x)
    said = f"{file} has vectors for {(share := (rows >= 0).mean()):.0%} of the training tokens."
    if share < 1 / 2:
        warnings.warn(f"{said} Is it in their language, and are they tokenised?", stacklevel=3)
    else:
        say(said)
    return vectors
