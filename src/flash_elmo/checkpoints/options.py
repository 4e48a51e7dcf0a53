"""A checkpoint's options.json, validated once."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .folders import Entry

_REQUIRED = object()
_MAX_JSON_BYTES = 1 << 20
# No weight's shape depends on this option, so nothing else would catch an absurd value.
_MAX_CHARACTERS = 1000


@dataclass(frozen=True)
class ModelOptions:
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


def read_json(path: Entry) -> Any:
    with path.open("rb") as file:
        text = file.read(_MAX_JSON_BYTES + 1)
    if len(text) > _MAX_JSON_BYTES:
        raise ValueError(f"{path} is over 1 MB. Is it the options file?")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}. Is it the options file?") from None


def parse_options(document: Any, source: str) -> ModelOptions:
    """Read the parsed JSON of the file `source`. Keys that only training uses are ignored."""
    fields = Fields(document, source)
    if fields.find("config_path") or fields.find("token_embedder"):
        raise ValueError(
            f"{source} belongs to an ELMoForManyLangs model. "
            "Give its whole folder or zip to flash_elmo.load() or --model."
        )
    if fields.find("lstm") and fields.find("char_cnn") is None:
        raise ValueError(f'{source} has no "char_cnn": word-level models are not supported.')
    fields.one_of("char_cnn.n_characters", 261, 262, default=None)
    skip = fields.one_of("lstm.use_skip_connections", True, False, default=False)
    return fields.options("lstm", "char_cnn", "embedding.dim", bool(skip))


class Fields(NamedTuple):
    """The values in the parsed JSON of the file `source`, by dotted key. Null means absent."""

    document: Any
    source: str

    def options(
        self, lstm: str, cnn: str, character_size: str, skip_connections: bool
    ) -> ModelOptions:
        """From the sections `lstm` and `cnn`, with bilm-tf's defaults."""
        widest = self.get(
            f"{cnn}.max_characters_per_token",
            lambda n: _is_whole(n, 3) and n <= _MAX_CHARACTERS,
            f"a whole number from 3 to {_MAX_CHARACTERS}",
        )
        filters = self.get(
            f"{cnn}.filters",
            lambda pairs: _are_filters(pairs, widest),
            f"a list of [width, count] pairs with widths up to {widest}",
        )
        return ModelOptions(
            cells=self.whole(f"{lstm}.dim"),
            width=self.whole(f"{lstm}.projection_dim"),
            layers=self.whole(f"{lstm}.n_layers", default=1),
            cell_clip=self._clip(f"{lstm}.cell_clip"),
            proj_clip=self._clip(f"{lstm}.proj_clip"),
            skip_connections=skip_connections,
            character_size=self.whole(f"{cnn}.{character_size}"),
            filters=tuple((span, count) for span, count in filters),
            activation=self.one_of(f"{cnn}.activation", "relu", "tanh"),
            highways=self.whole(f"{cnn}.n_highway", least=0, default=0),
            max_characters=widest,
        )

    def find(self, key: str) -> Any:
        value = self.document
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def get(
        self, key: str, valid: Callable[[Any], bool], wanted: str, default: Any = _REQUIRED
    ) -> Any:
        value = self.find(key)
        if value is None and default is _REQUIRED:
            raise ValueError(f'{self.source} has no "{key}", which must be {wanted}.')
        if value is not None and not valid(value):
            shown = json.dumps(value)[:200]
            raise ValueError(f'{self.source} has "{key}": {shown}, but it must be {wanted}.')
        return default if value is None else value

    def whole(self, key: str, least: int = 1, default: Any = _REQUIRED) -> int:
        return self.get(key, lambda n: _is_whole(n, least), f"a whole number from {least}", default)

    def one_of(self, key: str, *choices: Any, default: Any = _REQUIRED) -> Any:
        return self.get(key, lambda x: x in choices, " or ".join(map(json.dumps, choices)), default)

    def _clip(self, key: str) -> float:
        def valid(x: Any) -> bool:
            return type(x) in (int, float) and (0 <= x < 1e38 or x == math.inf)

        return float(self.get(key, valid, "a positive number", None) or math.inf)


def _is_whole(value: Any, least: int = 1) -> bool:
    return type(value) is int and value >= least


def _are_filters(pairs: Any, widest: int) -> bool:
    def is_filter(pair: Any) -> bool:
        is_pair = isinstance(pair, list) and len(pair) == 2
        return is_pair and all(map(_is_whole, pair)) and pair[0] <= widest

    return isinstance(pairs, list) and bool(pairs) and all(map(is_filter, pairs))
