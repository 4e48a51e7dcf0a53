"""A model of the ELMoForManyLangs package, checked against its config and turned into weights."""

import io
import json
from contextlib import suppress
from pathlib import Path, PureWindowsPath

import numpy as np

from ..weights import (
    CharConvWeights,
    EncoderWeights,
    HighwayWeights,
    Lexicon,
    LinearWeights,
    LstmWeights,
    StackWeights,
    Weights,
)
from .folders import Entry, damaged, matching, only
from .options import Fields, ModelOptions, read_json
from .weight_file import WeightFile, read_tensors

FILES = ("encoder.pkl", "token_embedder.pkl", "char.dic")
# The published models name one of these files, which come with that package and not with them.
_STANDARD_NAMES = ("cnn_50_100_512_4096_sample.json", "cnn_0_100_512_4096_sample.json")
_STANDARD = {
    "encoder": {
        "name": "elmo",
        "dim": 4096,
        "projection_dim": 512,
        "n_layers": 2,
        "cell_clip": 3,
        "proj_clip": 3,
    },
    "token_embedder": {
        "name": "cnn",
        "char_dim": 50,
        "word_dim": 100,
        "max_characters_per_token": 50,
        "filters": [[1, 32], [2, 32], [3, 64], [4, 128], [5, 256], [6, 512], [7, 1024]],
        "activation": "relu",
        "n_highway": 2,
    },
}


def read_manylangs(folder: Entry) -> Weights:
    config = _config(folder)
    for key, supported in (("encoder.name", "elmo"), ("token_embedder.name", "cnn")):
        if str(config.find(key)).lower() != supported:
            raise ValueError(
                f'{config.source} has "{key}": {json.dumps(config.find(key))}. '
                f'Of the ELMoForManyLangs models, only "{supported}" is supported.'
            )
    if config.find("token_embedder.char_dim") == 0:
        raise ValueError(f'{config.source} has "char_dim": 0: word-level models are not supported.')
    options = config.options("encoder", "token_embedder", "char_dim", skip_connections=True)
    return Weights(
        _encoder(folder, config, options), _stack(_state(folder, "encoder.pkl", config), options)
    )


def files_of(folder: Entry) -> list[Entry]:
    """Those that `read_manylangs` reads."""
    return [*matching(folder, *FILES, "word.dic", "config.json"), Path(_config(folder).source)]


def _config(folder: Entry) -> Fields:
    """config.json holds the training's arguments, with the path that the real config had then."""
    arguments = _file(folder, "config.json")
    path = Fields(read_json(arguments), str(arguments)).get(
        "config_path", lambda x: isinstance(x, str), "the path of an ELMoForManyLangs config"
    )
    name = PureWindowsPath(path).name  # which takes either kind of slash
    for file in (folder / path, folder / name):
        with suppress(PermissionError):  # a path from another machine, under someone's home
            if file.is_file():
                return Fields(read_json(file), str(file))
    if name not in _STANDARD_NAMES:
        raise FileNotFoundError(f"{arguments} names the config {path}. Copy that file beside it.")
    return Fields(_STANDARD, f"the standard {name}")


def _encoder(folder: Entry, config: Fields, options: ModelOptions) -> EncoderWeights:
    state = _state(folder, "token_embedder.pkl", config)
    size, channels = options.character_size, options.channels
    word_size = config.whole("token_embedder.word_dim", least=0)
    state.forbid(
        f"convolutions.{len(options.filters)}.weight", f"highways._layers.{options.highways}.weight"
    )

    def table(kind: str, width: int, *needed: str) -> tuple[dict[str, int], np.ndarray]:
        file = _file(folder, f"{kind}.dic")
        ids, rows = _read_ids(file, needed)
        both = state._replace(options_name=f"{file} with {config.source}")
        return ids, both.read(f"{kind}_emb_layer.embedding.weight", rows, width)

    def linear(name: str, outputs: int, *inputs: int) -> LinearWeights:
        weight = state.read(f"{name}.weight", outputs, *inputs)
        return LinearWeights(weight.swapaxes(0, -1), state.read(f"{name}.bias", outputs))

    marks = "<bos>", "<eos>", "<bow>", "<eow>", "<pad>"
    characters, embedding = table("char", size, "<oov>", *marks)
    words, word_embedding = table("word", word_size, "<oov>") if word_size else ({}, None)
    filters = tuple(
        linear(f"convolutions.{i}", count, size, span)
        for i, (span, count) in enumerate(options.filters)
    )
    highways = []
    for k in range(options.highways):
        weight, bias = linear(f"highways._layers.{k}", 2 * channels, channels)
        halves = slice(channels), slice(channels, None)  # the transform, then the carry gate
        highways.append(HighwayWeights(*(x[..., half] for half in halves for x in (weight, bias))))
    return EncoderWeights(
        CharConvWeights(embedding, filters, options.activation),
        tuple(highways),
        linear("projection", options.width, word_size + channels),
        options.max_characters,
        Lexicon(characters, words),
        word_embedding,
    )


def _stack(state: WeightFile, options: ModelOptions) -> StackWeights:
    cells, width = options.cells, options.width
    state.forbid(f"forward_layer_{options.layers}.input_linearity.weight")

    def cell(name: str) -> LstmWeights:
        return LstmWeights(
            state.read(f"{name}.input_linearity.weight", 4 * cells, width).T,
            state.read(f"{name}.state_linearity.weight", 4 * cells, width).T,
            state.read(f"{name}.state_linearity.bias", 4 * cells),
            state.read(f"{name}.state_projection.weight", width, cells).T,
            options.cell_clip,
            options.proj_clip,
        )

    layers = tuple(
        (cell(f"forward_layer_{i}"), cell(f"backward_layer_{i}")) for i in range(options.layers)
    )
    return StackWeights(layers, options.skip_connections)


def _file(folder: Entry, name: str) -> Entry:
    try:
        return only(folder, ((name,),))
    except FileNotFoundError:
        raise FileNotFoundError(f"The ELMoForManyLangs model {folder} has no {name}.") from None


def _state(folder: Entry, name: str, config: Fields) -> WeightFile:
    file = _file(folder, name)
    return WeightFile(read_tensors(file), str(file), config.source)


def _read_ids(file: Entry, needed: tuple[str, ...]) -> tuple[dict[str, int], int]:
    """Each entry's id, and how many ids there are."""
    ids, numbers = {}, []
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise damaged(file, "UTF-8 text", error) from None
    for place, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.isspace():
            entry, _, number = line.strip().rpartition("\t")
            if not number.isdecimal() or len(number) > 10:
                raise ValueError(f"Line {place} of {file} must be an entry, a tab and its id.")
            numbers.append(int(number))
            ids[entry or "\u3000"] = numbers[-1]  # that package reads any space as this one
    if sorted(numbers) != list(range(len(numbers))):
        raise damaged(file, "a list of ids", f"they do not run from 0 to {len(numbers) - 1}")
    if missing := [entry for entry in needed if entry not in ids]:
        raise damaged(file, "a list of ids", f"it has no {missing[0]}")
    return ids, len(numbers)
