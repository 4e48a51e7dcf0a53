"""Untrained models, drawn from a seed.

The weights are heavy-tailed and scaled so that gates saturate and both clips fire on real text,
which small uniform weights never make them do. They serve for timing and for parity between
implementations. Their vectors mean nothing.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from .reader import Checkpoint, cell_name


class Shape(NamedTuple):
    cells: int
    width: int
    highways: int
    character_size: int = 16
    filters: tuple[tuple[int, int], ...] = (
        (1, 32), (2, 32), (3, 64), (4, 128), (5, 256), (6, 512), (7, 1024),
    )  # fmt: skip
    layers: int = 2


PUBLISHED = {
    "original": Shape(4096, 512, 2),
    "medium": Shape(2048, 256, 1),
    "small": Shape(1024, 128, 1),
}
ODD = Shape(83, 19, 3, 5, ((1, 7), (3, 13), (4, 21)))  # no size is a multiple of any tile


def checkpoint(shape: Shape, seed: int = 0) -> Checkpoint:
    return Checkpoint(options(shape), datasets(shape, seed), "the seeded options", "the seed")


def write(folder: Path, shape: Shape, seed: int = 0) -> tuple[Path, Path]:
    """Write the options and the weights into `folder`, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    options_file, weight_file = folder / "options.json", folder / "weights.hdf5"
    options_file.write_text(json.dumps(options(shape)))
    with h5py.File(weight_file, "w", locking=False) as out:
        out.update(datasets(shape, seed))
    return options_file, weight_file


def options(shape: Shape) -> dict[str, Any]:
    return {
        "lstm": {
            "dim": shape.cells,
            "projection_dim": shape.width,
            "n_layers": shape.layers,
            "cell_clip": 3,
            "proj_clip": 3,
            "use_skip_connections": True,
        },
        "char_cnn": {
            "activation": "relu",
            "embedding": {"dim": shape.character_size},
            "filters": [list(pair) for pair in shape.filters],
            "n_highway": shape.highways,
            "n_characters": 262,
            "max_characters_per_token": 50,
        },
    }


def datasets(shape: Shape, seed: int = 0) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    return datasets_from(lambda size: rng.standard_t(5, size), shape)


def datasets_from(
    noise: Callable[[tuple[int, ...]], np.ndarray], shape: Shape
) -> dict[str, np.ndarray]:
    """`noise` gives an array of a size, with a variance of 5/3."""

    def draw(size: tuple[int, ...], std: float) -> np.ndarray:
        return (noise(size) * std * (3 / 5) ** 0.5).astype("float32")

    cells, width, size = shape.cells, shape.width, shape.character_size
    channels = sum(count for _, count in shape.filters)
    out = {"char_embed": draw((261, size), 0.6)}
    for i, (span, count) in enumerate(shape.filters):
        out[f"CNN/W_cnn_{i}"] = draw((1, span, size, count), (span * size) ** -0.5)
        out[f"CNN/b_cnn_{i}"] = draw((count,), 0.2) - 0.4
    for i in range(shape.highways):
        for name, bias in (("carry", -1.0), ("transform", 0.0)):
            out[f"CNN_high_{i}/W_{name}"] = draw((channels, channels), channels**-0.5)
            out[f"CNN_high_{i}/b_{name}"] = draw((channels,), 0.2) + bias
    out["CNN_proj/W_proj"] = draw((channels, width), 2 * channels**-0.5)
    out["CNN_proj/b_proj"] = draw((width,), 0.1)
    for direction in range(2):
        for layer in range(shape.layers):
            cell = cell_name(direction, layer)
            halves = [draw((width, 4 * cells), gain * width**-0.5) for gain in (1.5, 0.35)]
            out[f"{cell}/W_0"] = np.concatenate(halves)
            out[f"{cell}/B"] = draw((4 * cells,), 0.5)
            out[f"{cell}/W_P_0"] = draw((cells, width), 3.3 * cells**-0.5)
    return out
