"""A checkpoint's options.json, validated once."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .reference import ACTIVATIONS

_REQUIRED = object()


@dataclass(frozen=True)
class Options:
    cells: int
    width: int
    layers: int
    cell_clip: float  # infinite for none
    proj_clip: float
    skip_connections: bool
    character_size: int
    filters: tuple[tuple[int, int], ...]  # span and count
    activation: str
    highways: int
    max_characters: int

    @property
    def channels(self) -> int:
        return sum(count for _, count in self.filters)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}. Is it the options file?") from None


def parse_options(document: Any, source: str) -> Options:
    """Read the parsed JSON of the file `source`. Keys that only training uses are ignored."""

    def get(key: str, valid: Callable[[Any], bool], wanted: str, default: Any = _REQUIRED) -> Any:
        value = document
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value is None and default is _REQUIRED:
            raise ValueError(f'{source} has no "{key}", which must be {wanted}.')
        if value is not None and not valid(value):
            raise ValueError(f'{source} has "{key}": {json.dumps(value)}, but it must be {wanted}.')
        return default if value is None else value

    def whole(key: str, least: int = 1, default: Any = _REQUIRED) -> int:
        return get(key, lambda n: _is_whole(n, least), f"a whole number from {least}", default)

    def clip(key: str) -> float:
        limit = get(key, lambda x: type(x) in (int, float) and x >= 0, "a positive number", None)
        return float(limit or math.inf)

    if isinstance(document, dict) and "lstm" in document and "char_cnn" not in document:
        raise ValueError(f'{source} has no "char_cnn": word-level models are not supported.')
    max_characters = whole("char_cnn.max_characters_per_token", least=3)
    get("char_cnn.n_characters", lambda n: n in (261, 262), "261 or 262", None)
    filters = get(
        "char_cnn.filters",
        lambda pairs: _are_filters(pairs, max_characters),
        f"a list of [width, count] pairs with widths up to {max_characters}",
    )
    return Options(
        cells=whole("lstm.dim"),
        width=whole("lstm.projection_dim"),
        layers=whole("lstm.n_layers"),
        cell_clip=clip("lstm.cell_clip"),
        proj_clip=clip("lstm.proj_clip"),
        skip_connections=bool(
            get("lstm.use_skip_connections", lambda x: x in (True, False), "true or false", False)
        ),
        character_size=whole("char_cnn.embedding.dim"),
        filters=tuple((span, count) for span, count in filters),
        activation=get("char_cnn.activation", lambda x: x in list(ACTIVATIONS), "relu or tanh"),
        highways=whole("char_cnn.n_highway", least=0, default=0),
        max_characters=max_characters,
    )


def _is_whole(value: Any, least: int = 1) -> bool:
    return type(value) is int and value >= least


def _are_filters(pairs: Any, widest: int) -> bool:
    def is_filter(pair: Any) -> bool:
        is_pair = isinstance(pair, list) and len(pair) == 2
        return is_pair and all(map(_is_whole, pair)) and pair[0] <= widest

    return isinstance(pairs, list) and bool(pairs) and all(map(is_filter, pairs))
