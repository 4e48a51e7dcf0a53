"""Options for weights that came with none: their sizes, and otherwise the published values."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import count, takewhile
from typing import Any

from ..characters import MAX_CHARACTERS
from . import published
from .reader import Checkpoint, PathLike, cell_name
from .weight_file import Mismatch

_CLIP = 3


class OptionsUnknown(Mismatch):
    """The weights are sound, but nothing says which options they were trained with."""

    @staticmethod
    def of(name: str, way_out: str) -> "OptionsUnknown":
        return OptionsUnknown(
            f"{name} does not hold its ELMo's options, and its vectors depend on them. {way_out} "
            f"The published values are clips of {_CLIP}, relu, {MAX_CHARACTERS} characters and "
            "skip connections."
        )


def lent_options(given: PathLike) -> PathLike | None:
    """The options file that `given` names, or None if it asks for the usual published values.

    A published model's name lends that model's options, unless a file has the name.
    """
    name = published.name_of(given)
    if name is None or os.path.isfile(given):
        return given
    return None if name in published.WITH_USUAL_OPTIONS else published.MODELS[name][0]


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


def assumed_checkpoint(datasets: Mapping[str, Any], name: str) -> Checkpoint:
    document = assumed_options(datasets, name)
    return Checkpoint(document, datasets, "the shape of its first layers", name)
