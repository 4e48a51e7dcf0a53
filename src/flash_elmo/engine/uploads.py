"""Sends all of a request's indices to a GPU in one copy, before its first window runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..arrays import Array
from .plan import Part, Window, Words

Upload = Callable[[Sequence[np.ndarray]], list[Array]]


def with_words(window: Window, tokens: np.ndarray, vocabulary: int) -> Window:
    """Add the words that a lone request's window reads, which a CPU looks up in its cache."""
    (part,), words = window.parts, []
    for positions, order in zip(part.positions, window.orders, strict=True):
        words.append(Words.of(tokens[positions[order]], len(tokens), vocabulary))
    return window._replace(words=words)


def uploaded(upload: Upload, lowest: Part, windows: list[Window]) -> tuple[Part, list[Window]]:
    """The same, with tensors on the device in place of the indices that kernels read."""
    arrays: list[np.ndarray] = []
    _map_indices(arrays.append, lowest, windows)
    tensors = iter(upload(arrays))
    return _map_indices(lambda _: next(tensors), lowest, windows)


def _map_indices(
    function: Callable[[np.ndarray], Array], lowest: Part, windows: list[Window]
) -> tuple[Part, list[Window]]:
    def mapped(item: Any, *fields: str) -> Any:
        present = (name for name in fields if getattr(item, name) is not None)
        return item._replace(**{name: function(getattr(item, name)) for name in present})

    return mapped(lowest, "targets", "sources"), [
        window._replace(
            steps=[mapped(steps, "index", "slots") for steps in window.steps],
            parts=[mapped(part, "targets", "sources") for part in window.parts],
            words=[mapped(words, "distinct", "index") for words in window.words or []],
        )
        for window in windows
    ]
