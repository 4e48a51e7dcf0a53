"""What an output keeps of a record's vectors."""

from dataclasses import dataclass

import numpy as np

from .arrays import Array

LAYERS = ("all", "top", "average", "sum")
DTYPES = ("float32", "float16")
_TOKENS_AT_ONCE = 4096  # so that a long record needs no second copy in float32


def combined(vectors: np.ndarray, layers: str) -> np.ndarray:
    """The first axis of `vectors` is the layers'. It stays only for "all"."""
    match layers:
        case "all":
            return vectors
        case "top":
            return vectors[-1]
        case "average":
            return vectors.mean(axis=0)
        case "sum":
            return vectors.sum(axis=0)
    return vectors[int(layers)]


@dataclass(frozen=True)
class Layout:
    layers: str  # one of LAYERS, or a layer's number
    pool: str  # none or mean
    dtype: str
    depth: int  # how many layers the model gives
    width: int

    def __post_init__(self) -> None:
        if self.layers not in LAYERS and int(self.layers) >= self.depth:
            raise ValueError(
                f"--layers is {self.layers}, but this model's layers are 0 to {self.depth - 1}."
            )

    @property
    def lstm_layers(self) -> int:
        """How many must run."""
        return self.depth - 1 if self.layers in LAYERS else int(self.layers)

    @property
    def needed_layers(self) -> range:
        """Those that are kept or merged."""
        top = self.lstm_layers
        return range(0 if self.layers in ("all", "average", "sum") else top, top + 1)

    @property
    def stored_type(self) -> np.dtype:
        return np.dtype(self.dtype).newbyteorder("<")

    def shape(self, tokens: int) -> tuple[int, ...]:
        layers = [self.depth] if self.layers == "all" else []
        steps = [tokens] if self.pool == "none" else []
        return (*layers, *steps, self.width)

    def merged(self, layers: Array) -> Array:
        """From `needed_layers` to the layers that are kept. This may overwrite the first."""
        if self.layers not in ("average", "sum"):
            return layers
        total = layers[:1]
        for layer in layers[1:]:
            total += layer
        if self.layers == "average":
            total /= len(layers)
        return total

    def shaped(self, vectors: np.ndarray) -> np.ndarray:
        """A record's kept layers, (layers, rows, width), without the axes that `shape` drops."""
        vectors = vectors[:, 0] if self.pool == "mean" else vectors
        return vectors if self.layers == "all" else vectors[0]

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        """From (layers, tokens, width) to a contiguous array of `shape(tokens)`."""
        tokens = vectors.shape[1]
        if self.pool == "mean":
            means = vectors.sum(axis=1, dtype=np.float64) / max(tokens, 1)
            return self.stored(combined(means, self.layers))
        if self.layers == "all":
            return self.stored(vectors)
        out = np.empty(self.shape(tokens), self.stored_type)
        for start in range(0, tokens, _TOKENS_AT_ONCE):
            some = slice(start, start + _TOKENS_AT_ONCE)
            out[some] = self.stored(combined(vectors[:, some], self.layers))
        return out

    def stored(self, values: np.ndarray) -> np.ndarray:
        """A contiguous copy in the stored type."""
        try:
            with np.errstate(over="raise"):
                return np.array(values, self.stored_type, order="C")
        except FloatingPointError:
            raise ValueError(
                f"This model's vectors are too large for {self.dtype}. Leave out --dtype."
            ) from None
