"""The biLM inside a task model that AllenNLP saved, as model.tar.gz or as a folder.

Its configuration names the biLM's two files, which are often gone, but its weights hold the biLM's.
"""

import glob
import json
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from . import folders, published, tars
from .assumed import OptionsUnknown, assumed_checkpoint, assumed_options
from .downloads import path_of
from .folders import Entry
from .options import read_json
from .reader import Checkpoint, cell_name
from .urls import without_secrets
from .weight_file import read_tensors

if TYPE_CHECKING:
    from torch import Tensor

CONFIG, WEIGHTS = "config.json", (("weights.th",), ("best.th",))
Arrays = dict[str, np.ndarray]

_TABLE = "_token_embedder._char_embedding_weights"  # every biLM has one
_INPUT = "input_linearity.weight"
_CARRIED = "fta"  # AllenNLP 0.x's folder of "files to archive", each named by its key
_JSONNET_COMMENT = r"(?://|#)[^\n]*|/\*.*?(?:\*/|\Z)"
_JSONNET_STRING = r""""(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\|\|\|.*?(?:\|\|\||\Z)"""
_JSONNET_TOKEN = re.compile(rf"{_JSONNET_COMMENT}|({_JSONNET_STRING}|\w+|\S)", re.DOTALL)


def is_archive(folder: Entry) -> bool:
    return bool(folders.matching(folder, CONFIG) and folders.matching(folder, *sum(WEIGHTS, ())))


def files_of(folder: Entry) -> list[Entry]:
    return [folders.only(folder, names) for names in (((CONFIG,),), WEIGHTS)]


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A temporary folder with those of a tar's files that may belong to the biLM, side by side."""

    def place(name: Path) -> Path | None:
        return Path(name.name) if name.name.endswith((".th", ".json", "options_file")) else None

    with tempfile.TemporaryDirectory() as scratch:
        tars.unpack(path, Path(scratch), place)
        yield Path(scratch)


def read_archive(
    folder: Entry, name: str, options: Entry | None = None, assume: bool = False
) -> Checkpoint:
    """`name` is the archive's in messages. The user may give `options`, or ask to `assume` them."""
    config, weights = files_of(folder)
    found = bilms_in(read_tensors(weights, f"{weights.name} in {name}"), name)
    if not found:
        raise ValueError(f"{name} is an AllenNLP model with no ELMo in it.")
    first, *others = found.values()
    if not all(_are_equal(first, other) for other in others):
        raise ValueError(
            f"{name} holds several different ELMos: {', '.join(found)}. "
            "Load the whole model under flash_elmo.compat.install(real=True)."
        )
    if assume:
        return assumed_checkpoint(first, name)
    tokens = _tokens_of(config.read_bytes())
    named = list(_options_named_in(tokens))
    for file in named:
        options = options or carried_options(folder, file) or local_options(file)
    if not named and _has_default_elmo(tokens, first, name):
        named = [published.MODELS["original"][0]]
    way_out = (
        "Give them before it, as in --model options.json,model.tar.gz, or ask for the published "
        'values with --model original,model.tar.gz or load(("original", "model.tar.gz")).'
    )
    return checkpoint_of(first, name, options, named, way_out)


def checkpoint_of(
    arrays: Arrays, name: str, options: Entry | None, named: list[str], way_out: str
) -> Checkpoint:
    """`named` are the options files in the configuration, and `options` is one that is at hand."""
    if options is not None:
        return Checkpoint(read_json(options), arrays, str(options), name)
    if named and all(map(published.has_usual_options, named)):
        return assumed_checkpoint(arrays, name)
    if any(named):
        way_out = f"Its configuration names {without_secrets(max(named, key=bool))}. {way_out}"
    raise OptionsUnknown.of(name, way_out)


def _has_default_elmo(tokens: list[str], arrays: Arrays, name: str) -> bool:
    """AllenNLP's token embedder takes the original model when its configuration names no files."""
    lstm = assumed_options(arrays, name)["lstm"]
    is_embedder = any(token.strip("\"'") == "elmo_token_embedder" for token in tokens)
    return is_embedder and (lstm["dim"], lstm["projection_dim"]) == (4096, 512)


def local_options(named: str) -> Path | None:
    """The file that a configuration names, if it is on this machine. Nothing is downloaded."""
    return path if os.path.isfile(path := path_of(named)) else None


def carried_options(folder: Entry, named: str) -> Entry | None:
    """The archive's own copy of that file."""
    places = [folder, *([folder / _CARRIED] if (folder / _CARRIED).is_dir() else [])]
    base = glob.escape(PurePosixPath(named).name.lower())
    found = [file for place in places for file in folders.matching(place, "*.options_file")]
    found = found or [file for file in folders.matching(folder, base) if file.name != CONFIG]
    return min(found, key=lambda file: file.name, default=None)


def bilms_in(state: Mapping[str, "Tensor"], name: str) -> dict[str, Arrays]:
    """Each biLM of a task model's `state_dict`, by its path there, in the published layout."""
    found = {}
    for prefix in [key.removesuffix(_TABLE) for key in state if key.endswith(_TABLE)]:
        own = {k.removeprefix(prefix): x.numpy() for k, x in state.items() if k.startswith(prefix)}
        try:
            found[prefix.rstrip(".")] = dict(_encoder(own)) | dict(_lstms(own))
        except (LookupError, ValueError) as error:
            raise ValueError(
                f"The ELMo at {prefix[:-1]} in {name} is not laid out as AllenNLP's is ({error})."
            ) from None
    return found


def _encoder(state: Arrays) -> Iterator[tuple[str, np.ndarray]]:
    yield "char_embed", state[_TABLE][1:]
    for k, layer in _numbered(state, "_token_embedder.char_conv_{}", "weight"):
        yield f"CNN/W_cnn_{k}", state[f"{layer}.weight"].transpose(2, 1, 0)[None]
        yield f"CNN/b_cnn_{k}", state[f"{layer}.bias"]
    for k, layer in _numbered(state, "_token_embedder._highways._layers.{}", "weight"):
        for letter, kind in ("W", "weight"), ("b", "bias"):
            transform, carry = np.split(state[f"{layer}.{kind}"], 2)
            yield f"CNN_high_{k}/{letter}_transform", transform.T
            yield f"CNN_high_{k}/{letter}_carry", -carry.T
    yield "CNN_proj/W_proj", state["_token_embedder._projection.weight"].T
    yield "CNN_proj/b_proj", state["_token_embedder._projection.bias"]


def _lstms(state: Arrays) -> Iterator[tuple[str, np.ndarray]]:
    for d, direction in enumerate(["forward", "backward"]):
        for k, cell in _numbered(state, f"_elmo_lstm.{direction}_layer_{{}}", _INPUT):
            both = np.hstack([state[f"{cell}.{_INPUT}"], state[f"{cell}.state_linearity.weight"]])
            i, f, g, o = np.split(both, 4)
            yield f"{cell_name(d, k)}/W_0", np.concatenate([i, g, f, o]).T
            i, f, g, o = np.split(state[f"{cell}.state_linearity.bias"], 4)
            yield f"{cell_name(d, k)}/B", np.concatenate([i, g, f - 1, o])
            yield f"{cell_name(d, k)}/W_P_0", state[f"{cell}.state_projection.weight"].T


def _numbered(state: Arrays, pattern: str, weight: str) -> Iterator[tuple[int, str]]:
    return enumerate(takewhile(lambda x: f"{x}.{weight}" in state, map(pattern.format, count())))


def _are_equal(one: Arrays, other: Arrays) -> bool:
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def _tokens_of(config: bytes) -> list[str]:
    """The configuration is Jsonnet, which can read files and the environment, so it is not run."""
    text = config.decode(json.detect_encoding(config), "replace")
    return [token for token in _JSONNET_TOKEN.findall(text) if token]


def _options_named_in(tokens: list[str]) -> Iterator[str]:
    """Each `options_file` of a configuration, or "" for one that only running it would give."""
    for at in range(len(tokens) - 3):
        key, colon, value, after = tokens[at : at + 4]
        if key.strip("\"'") == "options_file" and colon == ":":
            is_plain = value.startswith(('"', "'")) and after in (",", "}")
            yield _unquoted(value) if is_plain else ""


def _unquoted(string: str) -> str:
    try:
        return json.loads(f'"{string[1:-1]}"')
    except ValueError:  # such as a Windows path with single backslashes
        return string[1:-1]
