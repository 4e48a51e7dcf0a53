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


def require_exportable(weights: Weights) -> None:
    if weights.encoder.lexicon is not None:
        raise ValueError("An ELMoForManyLangs model cannot be trained. Use it frozen, or another.")


def export(folder: Path, weights: Weights, softmax: Softmax, dtype: torch.dtype) -> None:
    """Each file appears whole or not at all."""
    weight, bias, vocabulary = softmax
    checks = attributes(map_tensors(lambda tensor: tensor.to(dtype), weights), vocabulary)
    contents = model_files(weights, dtype) | {
        VOCABULARY: "".join(f"{word}\n" for word in vocabulary.words).encode(),
        SOFTMAX: hdf5_bytes({"softmax/W": weight, "softmax/b": bias}, dtype, checks),
    }
    for name in FILES:
        with whole_or_nothing(folder / name, force=True) as path:
            path.write_bytes(contents[name])


def model_files(weights: Weights, dtype: torch.dtype) -> dict[str, bytes]:
    return {
        "options.json": (json.dumps(options_of(weights), indent=2) + "\n").encode(),
        "weights.hdf5": hdf5_bytes(datasets_of(weights), dtype, {}),
    }


def hdf5_bytes(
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
