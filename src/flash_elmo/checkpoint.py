"""A checkpoint in the published layout, checked against its options and turned into weights."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from torch import Tensor

from .characters import ALPHABET
from .downloads import download, is_url
from .options import parse_options, read_json
from .weights import (
    CharConvWeights,
    EncoderWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    StackWeights,
    Weights,
)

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
        self._options_name, self._weights_name = options_name, weights_name
        for beyond in (
            f"CNN/W_cnn_{len(options.filters)}",
            f"CNN_high_{options.highways}/W_carry",
            f"{cell_name(0, options.layers)}/W_0",
        ):
            if beyond in datasets:
                raise self._mismatch(f"has {beyond}", "describes a model without it")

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
                self._read(f"CNN_high_{k}/W_carry", channels, channels).neg_(),
                self._read(f"CNN_high_{k}/b_carry", channels).neg_(),
            )
            for k in range(options.highways)
        )
        projection = LinearWeights(
            self._read("CNN_proj/W_proj", channels, options.width),
            self._read("CNN_proj/b_proj", options.width),
        )
        embedding = torch.cat([embedding.new_zeros(1, size), embedding])
        conv = CharConvWeights(embedding, filters, options.activation)
        return EncoderWeights(conv, highways, projection, options.max_characters)

    def stack(self) -> StackWeights:
        layers = tuple(
            (self._cell(cell_name(0, layer)), self._cell(cell_name(1, layer)))
            for layer in range(self.options.layers)
        )
        return StackWeights(layers, self.options.skip_connections)

    def _cell(self, name: str) -> LstmWeights:
        options = self.options
        cells, width = options.cells, options.width
        both = self._read(f"{name}/W_0", 2 * width, 4 * cells)
        bias = self._read(f"{name}/B", 4 * cells)
        for part in (*both.numpy(), bias.numpy()):  # the file's gates are i, g, f, o
            gates = part.reshape(4, cells)
            gates[1:3] = gates[2:0:-1]
        bias[cells : 2 * cells] += 1
        projection = self._read(f"{name}/W_P_0", cells, width)
        return LstmWeights(
            both[:width], both[width:], bias, projection, options.cell_clip, options.proj_clip
        )

    def _read(self, name: str, *shape: int) -> Tensor:
        if name not in self._datasets:
            raise self._mismatch(f"has no {name}", "calls for it")
        dataset = self._datasets[name]
        if (found := getattr(dataset, "shape", None)) != shape:
            raise self._mismatch(f"has {name} of shape {found}", f"calls for {shape}")
        if dataset.dtype.kind != "f":
            raise ValueError(f"{self._weights_name} has {name} of type {dataset.dtype}, not float.")
        values = np.asarray(dataset, np.float32)
        if not np.isfinite(values).all():
            raise ValueError(f"{self._weights_name} has NaN or infinity in {name}.")
        return torch.from_numpy(values.copy() if values is dataset else values)

    def _mismatch(self, weights_say: str, options_say: str) -> ValueError:
        return ValueError(
            f"{self._weights_name} {weights_say}, but {self._options_name} {options_say}. "
            "Are the two files from the same model?"
        )


@contextmanager
def open_checkpoint(options_file: PathLike, weight_file: PathLike) -> Iterator[Checkpoint]:
    options, weights = _file(options_file, "options_file"), _file(weight_file, "weight_file")
    document = read_json(options)
    try:
        with h5py.File(weights, "r", locking=False) as datasets:
            yield Checkpoint(document, datasets, str(options), str(weights))
    except PermissionError:
        raise
    except (OSError, KeyError, RuntimeError) as error:  # h5py raises all three for damage
        raise ValueError(
            f"{weights} is incomplete, damaged or not an HDF5 file. "
            f"Replace it with a fresh copy. ({error})"
        ) from None


def _file(given: PathLike, argument: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"{argument} must be a path or a URL, not {type(given).__name__}.")
    path = download(str(given)) if is_url(given) else Path(given).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"{argument} {given} is not a file.")
    return path
