"""Options for weights that came with none: their sizes, and otherwise the published values."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any

from ..characters import MAX_CHARACTERS
from .reader import Checkpoint, cell_name

_CLIP = 3


def assumed_options(datasets: Mapping[str, Any], name: str) -> dict[str, Any]:
    """`datasets` are in the published layout."""

    def shapes(key: Callable[[int], str]) -> Iterator[tuple[int, ...]]:
        return (datasets[k].shape for k in takewhile(datasets.__contains__, map(key, count())))

    filters = list(shapes("CNN/W_cnn_{}".format))
    layers = list(shapes(lambda k: f"{cell_name(0, k)}/W_0"))
    if {len(x) for x in filters} != {4} or {len(x) for x in layers} != {2}:
        raise ValueError(f"{name} lacks an ELMo's character convolutions or its LSTMs.")
    return {
        "lstm": {
            "dim": layers[0][1] // 4,
            "projection_dim": layers[0][0] // 2,
            "n_layers": len(layers),
            "cell_clip": _CLIP,
            "proj_clip": _CLIP,
            "use_skip_connections": True,
        },
        "char_cnn": {
            "activation": "relu",
            "embedding": {"dim": filters[0][2]},
            "filters": [[span, number] for _, span, _, number in filters],
            "n_highway": len(list(shapes("CNN_high_{}/W_carry".format))),
            "max_characters_per_token": MAX_CHARACTERS,
        },
    }


def assumed_checkpoint(datasets: Mapping[str, Any], name: str, way_out: str) -> Checkpoint:
    """With a warning, whose `way_out` says how to give the true options."""
    document = assumed_options(datasets, name)
    checkpoint = Checkpoint(document, datasets, "the shape of its first layers", name)
    warnings.warn(
        f"{name} does not hold its ELMo's options, so the published models' values are assumed: "
        f"cell_clip {_CLIP}, proj_clip {_CLIP}, activation relu, max_characters_per_token "
        f"{MAX_CHARACTERS} and use_skip_connections. If it had others, {way_out}.",
        stacklevel=2,
    )
    return checkpoint
