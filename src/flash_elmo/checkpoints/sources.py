"""From a model's name, path or URL to its weights."""

import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import h5py

from ..settings import DEFAULT_MODEL
from ..weights import Weights
from . import archive, folders, manylangs, published, seeded, tars
from .assumed import assumed_checkpoint, lent_options
from .downloads import local, naming_origin, path_of, verify
from .packed import NEEDS_WEIGHTS, PackedModel, is_packed
from .reader import PathLike, checked_options, local_file, open_checkpoint, open_files
from .softmax import SOFTMAX, VOCABULARY, Softmax, no_softmax, read_softmax
from .urls import is_url, without_secrets

Source = PathLike | tuple[PathLike, PathLike]

UNTRAINED = " (untrained)"  # ends the label of a seeded model
_MINI = Path(__file__).parents[1] / "mini"
_SEEDED = "seeded:"
_WAYS = (
    "Give a folder, a zip, an AllenNLP archive, a packed file, the URL of any of those files, "
    "two files or URLs as OPTIONS,WEIGHTS, or one of "
    + ", ".join(["mini", *published.MODELS, *(_SEEDED + name for name in seeded.PUBLISHED)])
)
_OPTIONS = ("options.json", "options_file"), ("*options*.json",)
_WEIGHTS = (
    ("weights.hdf5", "model.hdf5", "weights_file"),
    ("*weights*.hdf5",),
    ("*.hdf5",),
    ("*.h5",),
)
_UNSUPPORTED = {
    "a TensorFlow Hub module": ("tfhub_module.pb", "saved_model.pb"),
    "a TensorFlow checkpoint": ("*.ckpt*",),
}
_CONVERT = "Turn it into a model folder with `flash-elmo convert`."
_SIGNS = tuple(
    chain(*_OPTIONS, *_WEIGHTS, manylangs.FILES, *archive.WEIGHTS, *_UNSUPPORTED.values())
)


def is_untrained(model: Source) -> bool:
    return isinstance(model, str | os.PathLike) and os.fspath(model).startswith(_SEEDED)


def label(model: Source) -> str:
    """The model's name for messages and for all that is stored, without a URL's secrets."""
    name = ",".join(without_secrets(os.fspath(part)) for part in parts_of(model))
    return name.removesuffix(UNTRAINED) + UNTRAINED if is_untrained(model) else name


def has_secrets(model: Source) -> bool:
    return any(without_secrets(part) != str(part) for part in parts_of(model))


def parts_of(model: Source) -> tuple[PathLike, ...]:
    """The options and the weights if the model is given as a pair, and otherwise itself."""
    if isinstance(model, tuple | list):
        return tuple(model)
    return (isinstance(model, str) and _split(model)) or (model,)


def absolute(model: Source) -> str:
    """The same model, named so that it is found from any folder. A URL keeps its secrets."""
    if isinstance(model, str) and _is_mini(model):
        return DEFAULT_MODEL
    parts = (isinstance(model, str) and _pair(model)) or parts_of(model)
    *options, weights = (os.path.expanduser(part) for part in parts)
    options = [os.path.abspath(file) if os.path.isfile(file) else file for file in options]
    return ",".join([*options, os.path.abspath(weights) if os.path.exists(weights) else weights])


def files_of(model: Source) -> list[Path]:
    """The files on this machine that are the model. If it cannot be found, reading it says why."""
    model, *_ = _places(model)
    if isinstance(model, tuple):
        return [path_of(file) for file in model]
    if not (path := path_of(model)).is_dir():
        return [path]
    try:
        folder = folders.descend(path, *_SIGNS)
        if _is_manylangs(folder):
            found = manylangs.files_of(folder)
        elif _is_archive(folder):
            found = archive.files_of(folder)
        else:
            found = [folders.only(folder, names) for names in (_OPTIONS, _WEIGHTS)]
            if softmax := folders.matching(folder, SOFTMAX):
                found += [*softmax, *folders.matching(folder, VOCABULARY)]
    except (OSError, ValueError):
        return []
    return [Path(str(file)) for file in found]


def read_model(model: Source) -> Weights:
    return _unless_packed(_read(model, with_softmax=False)[0])


def read_with_softmax(model: Source) -> tuple[Weights, Softmax | None]:
    """For work that goes on from the softmax: a model may have none, but not a broken one."""
    weights, softmax = _read(model, with_softmax=True)
    if isinstance(softmax, Exception):
        raise softmax
    return _unless_packed(weights), softmax


def read_for_predicting(
    model: Source, with_softmax: bool = True
) -> tuple[Weights, Softmax | str] | PackedModel:
    """A model whose softmax is missing or broken can still embed, so it comes with the reason."""
    weights, softmax = _read(model, with_softmax)
    if isinstance(weights, PackedModel):
        return weights
    if softmax is None:
        return weights, no_softmax(label(model))
    return weights, str(softmax) if isinstance(softmax, Exception) else softmax


def packed_here(model: Source) -> PackedModel | None:
    """The model, if it is a packed file on this machine."""
    if isinstance(model, str | os.PathLike) and is_packed(path_of(model)):
        return PackedModel.open(path_of(model), os.fspath(model))
    return None


def _unless_packed(found: Weights | PackedModel) -> Weights:
    if isinstance(found, PackedModel):
        raise found.refusal(NEEDS_WEIGHTS)
    return found


def _read(
    model: Source, with_softmax: bool
) -> tuple[Weights | PackedModel, Softmax | Exception | None]:
    """Only a folder or a zip that `flash-elmo train` or `convert` wrote has a softmax."""
    with _opened(model) as (weights, folder):
        if not with_softmax or folder is None or isinstance(weights, PackedModel):
            return weights, None
        try:
            return weights, read_softmax(folder, weights)
        except (OSError, ValueError) as error:  # raised here, it would discard a download
            return weights, error


@contextmanager
def _opened(model: Source) -> Iterator[tuple[Weights | PackedModel, folders.Entry | None]]:
    *others, model = _places(model)
    for place in others:
        try:
            with _opened(place) as (weights, _):  # no published model has a softmax
                pass
        except (OSError, ValueError) as error:
            warnings.warn(f"{error} Trying another copy of the model.", stacklevel=6)
        else:
            yield weights, None
            return
    if isinstance(model, tuple | list) and len(model) == 2:
        yield _read_pair(*model), None
        return
    if not isinstance(model, str | os.PathLike):
        raise TypeError(
            f"The model must be a name, a path or a pair, not {type(model).__name__}. {_WAYS}."
        )
    if is_untrained(model):
        shape = seeded.PUBLISHED.get(os.fspath(model).removeprefix(_SEEDED))
        if shape is None:
            raise ValueError(f"There is no model {without_secrets(model)}. {_WAYS}.")
        warnings.warn(f"{model} is untrained: its vectors mean nothing.", stacklevel=6)
        yield seeded.checkpoint(shape).weights(), None
        return
    if not os.fspath(model):
        raise ValueError(f"The model's name is empty. {_WAYS}.")
    with local(model) as path:
        if isinstance(model, str) and model in published.SUMS_IN_MIRRORS:
            yield _read_mirror(path, published.SUMS_IN_MIRRORS[model]), None
            return
        if is_packed(path):
            packed = PackedModel.open(path, without_secrets(model))
            if is_url(model):  # An error here keeps a damaged download out of the cache.
                packed.verify()
            yield packed, None
            return
        if tars.is_tar(path):
            yield _read_tar(path), None
            return
        _require_whole_model(path, model)
        with folders.open_folder(path) as top:
            folder = folders.descend(top, *_SIGNS)
            yield _read_folder(folder), folder


def _places(model: Source) -> list[Source]:
    """Where the model is, and then its mirrors. One that is downloaded already comes first."""
    if not isinstance(model, str):
        return [model]
    if not (pair := _pair(model)):
        return [_MINI if _is_mini(model) else model]
    places: list[Source] = [pair, *published.MIRRORS.get(model.lower(), ())]
    return sorted(places, key=lambda x: not path_of(x[1] if isinstance(x, tuple) else x).exists())


def _is_mini(model: str) -> bool:
    return model == DEFAULT_MODEL or (model.lower() == "mini" and not os.path.exists(model))


def _pair(model: str) -> tuple[str, str] | None:
    """The two files of a published name or of OPTIONS,WEIGHTS, unless a path has that name."""
    name = published.name_of(model)
    return published.MODELS[name] if name and not os.path.isdir(model) else _split(model)


def _split(model: str) -> tuple[str, str] | None:
    if os.path.exists(os.path.expanduser(model)):
        return None
    # A path or a URL may have commas of its own.
    cuts = [(model[: at.start()], model[at.end() :]) for at in re.finditer(", *", model)]
    whole = (cut for cut in cuts if all(map(_is_file_or_url, cut)))
    named = (cut for cut in cuts if cut[0].endswith(".json") or published.name_of(cut[0]))
    return next(chain(whole, named), None)


def _is_file_or_url(given: str) -> bool:
    return is_url(given) or os.path.isfile(os.path.expanduser(given))


def _require_whole_model(path: Path, model: PathLike) -> None:
    if path.is_dir():
        return
    if not path.is_file():
        raise FileNotFoundError(f"There is no model {without_secrets(model)}. {_WAYS}.")
    if path.suffix.lower() in (".hdf5", ".h5", ".json", ".pkl", ".th") or h5py.is_hdf5(path):
        raise ValueError(f"{without_secrets(model)} is only one of a model's files. {_WAYS}.")


def _has(folder: folders.Entry, names: folders.Names) -> bool:
    return bool(folders.matching(folder, *chain(*names)))


def _is_bilm(folder: folders.Entry) -> bool:
    return _has(folder, _OPTIONS) and _has(folder, _WEIGHTS)


def _is_manylangs(folder: folders.Entry) -> bool:
    return not _is_bilm(folder) and _has(folder, (manylangs.FILES,))


def _is_archive(folder: folders.Entry) -> bool:
    return not _is_bilm(folder) and archive.is_archive(folder)


def _read_pair(options: PathLike, weights: PathLike) -> Weights:
    lent = lent_options(options)
    own = None if lent is None else checked_options(lent)  # before any long download
    if isinstance(weights, str | os.PathLike):
        with naming_origin(options), local(weights) as path:
            if tars.is_tar(path):
                return _read_tar(path, own, assume=own is None)
            if path.is_dir() or (not h5py.is_hdf5(path) and zipfile.is_zipfile(path)):
                with folders.open_folder(path) as top:
                    if archive.is_archive(folder := folders.descend(top, *_SIGNS)):
                        return archive.read_archive(folder, str(path), own, own is None).weights()
    if lent is None:
        with local_file(weights, "weight_file") as path, folders.open_hdf5(path) as datasets:
            return assumed_checkpoint(datasets, str(path)).weights()
    with open_checkpoint(lent, weights) as checkpoint:
        return checkpoint.weights()


def _read_mirror(path: Path, sums: tuple[published.Checksum, ...]) -> Weights:
    """Only the two files in a mirror's zip have published sums, so nothing else is read."""
    with folders.open_folder(path) as top:
        folder = folders.descend(top, *_SIGNS)
        files = [folders.only(folder, names) for names in (_OPTIONS, _WEIGHTS)]
        for file, checksum in zip(files, sums, strict=True):
            verify(file, checksum)
        with open_files(*files) as checkpoint:
            return checkpoint.weights()


def _read_tar(path: Path, options: Path | None = None, assume: bool = False) -> Weights:
    with archive.unpacked(path) as folder:
        if archive.is_archive(folder):
            return archive.read_archive(folder, str(path), options, assume).weights()
    raise ValueError(
        f"{path} is a tar archive, but not AllenNLP's. Unpack it, and give the folder. "
        "If it holds a TensorFlow model, give it to `flash-elmo convert`."
    )


def _read_folder(folder: folders.Entry) -> Weights:
    if _is_manylangs(folder):
        return manylangs.read_manylangs(folder)
    if _is_archive(folder):
        return archive.read_archive(folder, str(folder)).weights()
    has_options, has_weights = _has(folder, _OPTIONS), _has(folder, _WEIGHTS)
    if not (has_options and has_weights):
        for what, patterns in _UNSUPPORTED.items():
            if not has_weights and folders.matching(folder, *patterns):
                raise ValueError(f"{folder} has no weights.hdf5. It is {what}. {_CONVERT}")
        if not has_weights and (folder / "saves").is_dir():
            raise ValueError(f"{folder} has no weights.hdf5. It is DeepPavlov's. {_CONVERT}")
        if folders.matching(folder, "task.json"):
            raise FileNotFoundError(
                f"{folder} is a task model from `fit`, with no biLM of its own. "
                "Run it with `flash-elmo predict`, or open it with flash_elmo.transfer.load."
            )
        if not has_options and folders.matching(folder, "config.json"):
            raise FileNotFoundError(
                f"{folder} has no options.json, nor the encoder.pkl of an ELMoForManyLangs model."
            )
    with open_files(folders.only(folder, _OPTIONS), folders.only(folder, _WEIGHTS)) as checkpoint:
        return checkpoint.weights()
