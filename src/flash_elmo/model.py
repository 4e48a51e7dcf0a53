"""`load()`: from token lists to NumPy arrays."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from . import threads
from .backends import Settings, usable_device
from .characters import token_lists
from .checkpoints.sources import DEFAULT, Source, label, read_model
from .engine import open_engine, self_check
from .weights import Weights, map_tensors

_PICKLE_FORMAT = 1


def load(
    name_or_path: Source = DEFAULT,
    device: str | torch.device = "cpu",
    stateful: bool = False,
    precision: str = "fp32",
    backend: str = "auto",
    *,
    cache_mb: float = 256,
) -> "Model":
    """Load a folder, a zip, a URL, an (options, weights) pair or a published model's name.

    The default is `mini`, the small English model in this package.
    `seeded:original`, `seeded:medium` and `seeded:small` are untrained models of those sizes.
    The other arguments are `Elmo`'s, but here no state is carried unless you ask.
    """
    settings, place = Settings(precision, backend, cache_mb), usable_device(device)
    weights = map_tensors(lambda tensor: tensor.to(place), read_model(name_or_path))
    return Model(label(name_or_path), weights, stateful, settings)


class Model:
    """What `load` returns."""

    def __init__(self, name: str, weights: Weights, stateful: bool, settings: Settings) -> None:
        self._name, self._weights, self._settings = name, weights, settings  # for pickling
        device = weights.encoder.projection.bias.device
        self._engine = open_engine(weights, device, settings, stateful)
        self._turns = threads.Lock() if stateful else nullcontext()

    def embed(self, sentences: Iterable[Iterable[str]]) -> list[np.ndarray]:
        """One float32 array of shape (layers, tokens, width) for each list of tokens.

        A stateful model takes the sentences in order, 64 at a time, like `allennlp elmo`.
        Several threads may call this at once. On a stateful model, their calls take turns.
        """
        lists = token_lists(sentences, "sentences")
        self_check.verify(self._engine.stack.backend)  # torch's threads may have changed
        with self._turns:
            return self._engine.embed(lists)

    def warm_up(self, sentences: Iterable[Iterable[str]]) -> None:
        """Start every later sentence from the state that these leave, read one after another.

        Each call begins again from zero, so `warm_up([])` undoes a warm-up and any carried state.
        """
        lists = token_lists(sentences, "sentences")
        with self._turns:
            self._engine.warm_up(lists)

    def __getstate__(self) -> dict[str, Any]:
        states = self._engine.states
        return {
            "format": _PICKLE_FORMAT,
            "arguments": (self._name, self._weights, states.stateful, self._settings),
            "states": (states.start or self._engine.stack.zero, states.carried),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError("This model was pickled by a newer flash-elmo. Upgrade to load it.")
        Model.__init__(self, *state["arguments"])
        self._engine.states.start, self._engine.states.carried = state["states"]

    def __repr__(self) -> str:
        return f"<flash_elmo model {self._name}, {self._settings.precision}>"
