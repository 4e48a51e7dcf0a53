"""A checkpoint in the published layout, checked against its options and turned into weights."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..characters import ALPHABET
from ..weights import (
    CharConvWeights,
    EncoderWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    StackWeights,
    Weights,
)
from .downloads import local, naming_origin
from .folders import Entry, open_hdf5
from .options import parse_options, read_json
from .packed import NEEDS_WEIGHTS, PackedModel, is_packed
from .urls import without_secrets
from .weight_file import WeightFile

PathLike = str | os.PathLike[str]


def cell_name(direction: int, layer: int) -> str:
    return f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"


class Checkpoint:
    """`datasets` is an open weight file, or arrays under the same names."""

    def __init__(
        self, document: Any, datasets: Mapping[str, Any], options_name: str, weights_name: str
    ) -> None:
        self.document = document
        self.options = options = parse_options(document, options_name)
        self._datasets = datasets
        arrays = WeightFile(datasets, weights_name, options_name)
        self._read = arrays.read
        if "embedding" in datasets and "char_embed" not in datasets:
            raise ValueError(
                f"{weights_name} has no char_embed: word-level models are not supported."
            )
        if "char_embed" not in datasets:
            raise ValueError(f"{weights_name} has no char_embed. Is it an ELMo's weight file?")
        if "rnn" in datasets and "RNN_1" not in datasets:
            raise ValueError(
                f"{weights_name} has no RNN_1: "
                'models trained without "bidirectional" are not supported.'
            )
        arrays.forbid(
            f"CNN/W_cnn_{len(options.filters)}",
            f"CNN_high_{options.highways}/W_carry",
            f"{cell_name(0, options.layers)}/W_0",
        )

    def weights(self) -> Weights:
        return Weights(self.encoder(), self.stack())

    def encoder(self) -> EncoderWeights:
        options = self.options
        size, channels = options.character_size, options.channels
        embedding = self._read("char_embed", ALPHABET - 1, size)
        filters = tuple(
            LinearWeights(
                self._read(f"CNN/W_cnn_{i}", 1, span, size, count)[0],
                self._read(f"CNN/b_cnn_{i}", count),
            )
            for i, (span, count) in enumerate(options.filters)
        )
        # What the file calls carry gates the transform, so it is the carry gate negated.
        highways = tuple(
            HighwayWeights(
                self._read(f"CNN_high_{k}/W_transform", channels, channels),
                self._read(f"CNN_high_{k}/b_transform", channels),
                _negated(self._read(f"CNN_high_{k}/W_carry", channels, channels)),
                _negated(self._read(f"CNN_high_{k}/b_carry", channels)),
            )
            for k in range(options.highways)
        )
        if self._is_left_out(channels, "CNN_proj/W_proj", "CNN_proj/b_proj"):
            projection = LinearWeights(_identity(channels), np.zeros(channels, np.float32))
        else:
            projection = LinearWeights(
                self._read("CNN_proj/W_proj", channels, options.width),
                self._read("CNN_proj/b_proj", options.width),
            )
        embedding = np.concatenate([np.zeros_like(embedding[:1]), embedding])
        conv = CharConvWeights(embedding, filters, options.activation)
        return EncoderWeights(conv, highways, projection, options.max_characters)

    def stack(self) -> StackWeights:
        layers = tuple(
            (self._cell(0, layer), self._cell(1, layer)) for layer in range(self.options.layers)
        )
        return StackWeights(layers, self.options.skip_connections)

    def _cell(self, direction: int, layer: int) -> LstmWeights:
        options = self.options
        name, alone = cell_name(direction, layer), f"RNN_{direction}/RNN/LSTMCell"
        if options.layers == 1 and alone in self._datasets:  # as training names a single layer
            name = alone
        cells, width = options.cells, options.width
        both = self._read(f"{name}/W_0", 2 * width, 4 * cells)
        bias = self._read(f"{name}/B", 4 * cells)
        for part in (*both, bias):  # the file's gates are i, g, f, o
            gates = part.reshape(4, cells)
            gates[1:3] = gates[2:0:-1]
        bias[cells : 2 * cells] += 1
        if self._is_left_out(cells, f"{name}/W_P_0"):
            projection, clip = _identity(cells), math.inf  # TensorFlow clips only a projection
        else:
            projection, clip = self._read(f"{name}/W_P_0", cells, width), options.proj_clip
        return LstmWeights(both[:width], both[width:], bias, projection, options.cell_clip, clip)

    def _is_left_out(self, inputs: int, *parts: str) -> bool:
        """bilm-tf makes no projection between equal sizes."""
        return inputs == self.options.width and not any(x in self._datasets for x in parts)


WeightSource = PathLike | Checkpoint


def _identity(size: int) -> np.ndarray:
    return np.eye(size, dtype=np.float32)


def _negated(values: np.ndarray) -> np.ndarray:
    return np.negative(values, out=values)


@contextmanager
def open_checkpoint(options_file: PathLike, weight_file: WeightSource) -> Iterator[Checkpoint]:
    """Each of the two is a path or a URL, unless the second is a checkpoint already."""
    if isinstance(weight_file, Checkpoint):
        yield weight_file
        return
    options = checked_options(options_file)  # before any long download
    with (
        naming_origin(options_file),
        local_file(weight_file, "weight_file") as weights,
        open_files(options, weights) as found,
    ):
        yield found


def checked_options(options_file: PathLike) -> Path:
    with local_file(options_file, "options_file") as path:
        parse_options(read_json(path), str(path))
    return path


@contextmanager
def open_files(options: Entry, weights: Entry) -> Iterator[Checkpoint]:
    document = read_json(options)
    with open_hdf5(weights) as datasets:
        yield Checkpoint(document, datasets, str(options), str(weights))


@contextmanager
def local_file(given: PathLike, argument: str) -> Iterator[Path]:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{argument} must be a path or a URL, not {type(given).__name__}.")
    with local(given) as path:
        if not path.is_file():
            raise FileNotFoundError(f"{argument} {without_secrets(given)} is not a file.")
        if not is_packed(path):
            yield path
            return
        packed = PackedModel.open(path, without_secrets(given))
    raise packed.refusal(NEEDS_WEIGHTS)  # which is no reason to discard a download
