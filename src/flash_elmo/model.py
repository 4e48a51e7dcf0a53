"""`load()`: from token lists to NumPy arrays."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from . import threads
from .backends import Settings, choose, usable_device
from .characters import speller, token_lists
from .engine import make_encoder, make_stack
from .engine.sentences import from_tokens
from .reference import State
from .sources import DEFAULT, Source, label, read_model
from .weights import Weights, map_tensors

CARRIED_ROWS = 64  # the batch size of `allennlp elmo`
SENTENCES_AT_ONCE = 16 * CARRIED_ROWS  # of a stream, to be sorted into batches
# A batch is sentences of similar length, within this many tokens. That is 400 MB of vectors at the
# published width, and enough rows of long proteins to keep the arithmetic busy.
_BATCH_TOKENS = 32_768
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
        self._name, self._stateful, self._settings = name, stateful, settings
        self._weights: Weights | None = weights  # only for pickling
        self._spell = speller(weights.encoder)
        like = weights.encoder.projection.bias
        backend = choose(settings, like.device, like.dtype, needs_grad=False)
        self._max_rows = backend.max_rows if backend else CARRIED_ROWS
        self._encoder = make_encoder(backend, weights.encoder, settings)
        self._stack = make_stack(backend, weights.stack, settings)
        self._start: State = self._stack.zero
        self._carried: State | None = None
        self._state_lock = threads.Lock()

    def embed(self, sentences: Iterable[Iterable[str]]) -> list[np.ndarray]:
        """One float32 array of shape (layers, tokens, width) for each list of tokens.

        A stateful model takes the sentences in order, 64 at a time, like `allennlp elmo`.
        Several threads may call this at once. On a stateful model, their calls take turns.
        """
        lists = token_lists(sentences, "sentences")
        with self._state_lock if self._stateful else nullcontext():
            found = dict(self._embed_each(lists))
        return [np.ascontiguousarray(found[i]) for i in range(len(found))]

    def warm_up(self, sentences: Iterable[Iterable[str]]) -> None:
        """Start every later sentence from the state that these leave, read one after another.

        Each call begins again from zero, so `warm_up([])` undoes a warm-up and any carried state.
        """
        state = self._stack.zero
        for sentence in token_lists(sentences, "sentences"):
            words, batch = from_tokens([sentence], self._spell)
            _, state = self._stack.run(self._encoder(words), batch.marked(), state)
        with self._state_lock:
            self._start, self._carried = state, None

    def _embed_each(self, sentences: list[list[str]]) -> Iterator[tuple[int, np.ndarray]]:
        """Each sentence's number and vectors, in any order, holding one batch at a time."""
        start = self._start
        for numbers in self._batches(sentences):
            yield from zip(numbers, self._run([sentences[i] for i in numbers], start), strict=True)

    def _run(self, sentences: list[list[str]], start: State) -> Iterator[np.ndarray]:
        words, batch = from_tokens(sentences, self._spell)
        vectors = self._encoder(words)
        if self._stateful:
            batch = batch.marked()
            layers, self._carried = self._stack.run_carried(vectors, batch, self._carried, start)
        else:
            layers = self._stack.run_fresh(vectors, batch, start)
        parts = np.split(layers.float().numpy(force=True), batch.lengths.cumsum()[:-1], axis=1)
        if self._stateful:
            parts = [part[:, 1:-1] for part in parts]
        # Copies, so that keeping one sentence does not keep its whole batch in memory.
        yield from map(np.copy, parts) if len(parts) > 1 else parts

    def _marked_layers(self, sentences: list[list[str]]) -> torch.Tensor:
        """The layers of one batch, its sentences end to end with their marks."""
        words, batch = from_tokens(sentences, self._spell)
        arguments = self._encoder(words), batch.marked()
        if not self._stateful:
            return self._stack.run(*arguments, self._start, keep_state=False)[0]
        layers, self._carried = self._stack.run_carried(*arguments, self._carried, self._start)
        return layers

    def _batches(self, sentences: list[list[str]]) -> Iterator[list[int]]:
        order = list(range(len(sentences)))
        if not self._stateful:
            order.sort(key=lambda i: -len(sentences[i]))
        start = 0
        while start < len(order):
            fitting = _BATCH_TOKENS // max(len(sentences[order[start]]), 1)
            rows = CARRIED_ROWS if self._stateful else max(1, min(fitting, self._max_rows))
            yield order[start : start + rows]
            start += rows

    def _drop_unpacked_weights(self) -> None:
        """Halve the memory of a model that will not be pickled."""
        self._weights = None

    def __getstate__(self) -> dict[str, Any]:
        assert self._weights is not None
        return {
            "format": _PICKLE_FORMAT,
            "arguments": (self._name, self._weights, self._stateful, self._settings),
            "states": (self._start, self._carried),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError("This model was pickled by a newer flash-elmo. Upgrade to load it.")
        Model.__init__(self, *state["arguments"])
        self._start, self._carried = state["states"]

    def __repr__(self) -> str:
        return f"<flash_elmo model {self._name}, {self._settings.precision}>"
