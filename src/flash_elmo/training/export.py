"""Writes a trained model as the files that `load` and AllenNLP read."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

import h5py
import torch
from torch import Tensor

from ..checkpoint_writer import datasets_of, options_of
from ..formats.atomic import whole_or_nothing
from ..softmax import Softmax
from ..softmax_files import SOFTMAX, VOCABULARY, attributes
from ..weights import Weights, map_tensors

FILES = ("options.json", VOCABULARY, SOFTMAX, "weights.hdf5")


def export(folder: Path, weights: Weights, softmax: Softmax, dtype: torch.dtype) -> None:
    """Each file appears whole or not at all."""
    weight, bias, vocabulary = softmax
    rounded = map_tensors(lambda tensor: tensor.to(dtype), weights)
    contents = (
        (json.dumps(options_of(weights), indent=2) + "\n").encode(),
        "".join(f"{word}\n" for word in vocabulary.words).encode(),
        _hdf5({"softmax/W": weight, "softmax/b": bias}, dtype, attributes(rounded, vocabulary)),
        _hdf5(datasets_of(weights), dtype, {}),
    )
    for name, content in zip(FILES, contents, strict=True):
        with whole_or_nothing(folder / name, force=True) as path:
            path.write_bytes(content)


def _hdf5(
    datasets: Mapping[str, Tensor], dtype: torch.dtype, attributes: Mapping[str, int]
) -> bytes:
    """Made in memory, because HDF5 does not recover from a full disk."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for name, values in datasets.items():
            # Biases stay float32: AllenNLP adds the forget gate's 1 in the file's own type.
            file[name] = (values.to(dtype) if values.dim() > 1 else values).numpy(force=True)
        file.attrs.update(attributes)
    return content.getvalue()
