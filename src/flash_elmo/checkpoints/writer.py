"""From weights to the published layout: the inverse of reader.py."""

import io
import json
import math
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from ..arrays import Array, to_numpy
from ..characters import ALPHABET
from ..weights import Weights, map_tensors
from .reader import cell_name


def options_of(weights: Weights) -> dict[str, Any]:
    encoder, cell = weights.encoder, weights.stack.layers[0][0]
    cells, width = cell.projection.shape
    return {
        "lstm": {
            "dim": cells,
            "projection_dim": width,
            "n_layers": len(weights.stack.layers),
            "cell_clip": cell.cell_clip if math.isfinite(cell.cell_clip) else None,
            "proj_clip": cell.proj_clip if math.isfinite(cell.proj_clip) else None,
            "use_skip_connections": weights.stack.skip_connections,
        },
        "char_cnn": {
            "activation": encoder.conv.activation,
            "embedding": {"dim": encoder.conv.embedding.shape[1]},
            "filters": [[len(weight), len(bias)] for weight, bias in encoder.conv.filters],
            "n_highway": len(encoder.highways),
            "n_characters": ALPHABET,
            "max_characters_per_token": encoder.max_characters,
        },
    }


def datasets_of(weights: Weights) -> dict[str, np.ndarray]:
    weights = map_tensors(to_numpy, weights)
    encoder = weights.encoder
    out = {"char_embed": encoder.conv.embedding[1:]}
    for k, (weight, bias) in enumerate(encoder.conv.filters):
        out[f"CNN/W_cnn_{k}"], out[f"CNN/b_cnn_{k}"] = weight[None], bias
    for k, layer in enumerate(encoder.highways):
        name = f"CNN_high_{k}"
        out[f"{name}/W_transform"], out[f"{name}/b_transform"] = layer[:2]
        out[f"{name}/W_carry"], out[f"{name}/b_carry"] = -layer.carry, -layer.carry_bias
    out["CNN_proj/W_proj"], out["CNN_proj/b_proj"] = encoder.projection
    for depth, cells in enumerate(weights.stack.layers):
        for direction, cell in enumerate(cells):
            name = cell_name(direction, depth)
            i, f, g, o = np.split(np.concatenate([cell.input, cell.recurrent]), 4, axis=1)
            out[f"{name}/W_0"] = np.concatenate([i, g, f, o], axis=1)
            i, f, g, o = np.split(cell.bias, 4)
            out[f"{name}/B"] = np.concatenate([i, g, f - 1, o])
            out[f"{name}/W_P_0"] = cell.projection
    return out


def require_exportable(weights: Weights) -> None:
    if weights.encoder.lexicon is not None:
        raise ValueError("An ELMoForManyLangs model cannot be trained. Use it frozen, or another.")


def options_file(weights: Weights) -> bytes:
    return (json.dumps(options_of(weights), indent=2) + "\n").encode()


def model_files(weights: Weights, dtype: str) -> dict[str, bytes]:
    return {
        "options.json": options_file(weights),
        "weights.hdf5": hdf5_bytes(datasets_of(weights), dtype, {}),
    }


def hdf5_bytes(datasets: Mapping[str, Array], dtype: str, attributes: Mapping[str, int]) -> bytes:
    """Made in memory, because HDF5 does not recover from a full disk."""
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        for name, values in datasets.items():
            # Biases stay float32: AllenNLP adds the forget gate's 1 in the file's own type.
            file[name] = to_numpy(values).astype(dtype if values.ndim > 1 else "float32")
        file.attrs.update(attributes)
    return content.getvalue()
