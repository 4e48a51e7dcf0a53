"""`load()`: from token lists to NumPy arrays."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np

from . import threads
from .arrays import State, device_of, like
from .backends import placed, usable_device
from .characters import TokenLists, token_lists
from .checkpoints.softmax import Softmax, Vocabulary
from .checkpoints.sources import DEFAULT, Source, label, read_with_softmax_or_reason
from .engine import open_engine, self_check
from .engine.assembly import can_unpack, unpacked
from .engine.batches import check_size
from .formats.layout import LAYERS, Layout
from .language import filling
from .language.scoring import LanguageModel, Score
from .settings import CANDIDATES, MAX_FILL_TOKENS, Settings
from .weights import Weights, digest, map_tensors

if TYPE_CHECKING:
    import torch

_PICKLE_FORMAT = 2  # 1 held tensors on the CPU too
Text = Iterable[Iterable[str]]
M = TypeVar("M", bound="Model")


def load(
    name_or_path: Source = DEFAULT,
    device: "str | torch.device" = "cpu",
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
    return _open(Model, name_or_path, device, stateful, Settings(precision, backend, cache_mb))


def _open(kind: type[M], source: Source, device: Any, stateful: bool, settings: Settings) -> M:
    device = device if device == "cpu" else usable_device(device)
    weights, softmax = read_with_softmax_or_reason(source)
    return kind(label(source), placed(weights, device), stateful, settings, softmax)


class Model:
    """What `load` returns."""

    def __init__(
        self,
        name: str,
        weights: Weights,
        stateful: bool,
        settings: Settings,
        softmax: Softmax | str = "This model was pickled without its softmax. Load it again.",
    ) -> None:
        self._name, self._settings, self._shape = name, settings, weights.output_shape()
        device = device_of(weights.encoder.projection.bias)
        self._engine = open_engine(weights, device, settings, stateful)
        self._unpacked = None if can_unpack(self._engine) else weights
        # Why there is no softmax, or the softmax, or from its first use the two together.
        self._language: str | Softmax | LanguageModel = softmax
        self._packing = threads.Lock()
        self._turns = threads.Lock() if stateful else nullcontext()

    @overload
    def embed(
        self, sentences: Text, layers: str | int = ..., pool: Literal["none"] | None = ...
    ) -> list[np.ndarray]: ...

    @overload
    def embed(
        self, sentences: Text, layers: str | int = ..., pool: Literal["mean"] = ...
    ) -> np.ndarray: ...

    def embed(
        self, sentences: Text, layers: str | int = "all", pool: str | None = None
    ) -> list[np.ndarray] | np.ndarray:
        """One float32 array of shape (layers, tokens, width) for each list of tokens.

        With `layers` as "top", "average", "sum" or a layer's number, the first axis goes. With
        `pool="mean"` the tokens' axis goes, and the result is one array with a row a sentence.

        A stateful model takes the sentences in order, 64 at a time, like `allennlp elmo`.
        Several threads may call this at once. On a stateful model, their calls take turns.
        """
        layout, lists = self._layout(layers, pool), self._read(sentences)
        with self._turns:
            if (layout.layers, layout.pool) == ("all", "none"):
                return self._engine.embed(lists)
            # A layer above the wanted one must still run if it has state to carry.
            depth = None if self._engine.states.stateful else layout.lstm_layers
            found: Any = [None] * len(lists)
            if layout.pool == "mean":
                found = np.empty((len(lists), *layout.shape(0)), np.float32)
            for i, vectors in self._engine.embed_each(lists, depth):
                found[i] = layout.apply(vectors)
            return found

    def score(self, sentences: Text) -> list[Score]:
        """Each sentence's `forward` and `backward` log-probability, as natural logarithms.

        Each is a sum of `predictions` terms, of which `unknown` are for words that the model's
        vocabulary lacks.
        """
        lists = self._read(sentences)
        with self._turns:
            return list(self._language_model().scores(lists))

    def fill(
        self,
        sentences: Text,
        positions: Iterable[int],
        top: int = 10,
        candidates: int = CANDIDATES,
    ) -> list[list[tuple[str, float]]]:
        """For each sentence, (word, probability) pairs for its position, the likeliest first.

        The token at that position, a blank or a word, is hidden from the model and is not offered.
        The time grows with `candidates`, the number of words that are tried in the sentence.
        """
        lists = self._read(sentences)
        places = _places(lists, positions)
        sizes = check_size(top, "top"), check_size(candidates, "candidates")
        model = self._language_model()
        return [filling.fill(model, x, at, *sizes) for x, at in zip(lists, places, strict=True)]

    def warm_up(self, sentences: Text) -> None:
        """Start every later sentence from the state that these leave, read one after another.

        Each call begins again from zero, so `warm_up([])` undoes a warm-up and any carried state.
        """
        lists = token_lists(sentences, "sentences")
        with self._turns:
            self._engine.warm_up(lists)

    def _read(self, sentences: Text) -> TokenLists:
        lists = token_lists(sentences, "sentences")
        self_check.verify(self._engine.stack.backend)  # torch's threads may have changed
        return lists

    def _layout(self, layers: str | int, pool: str | None) -> Layout:
        depth, width = self._shape
        if str(layers) not in (*LAYERS, *map(str, range(depth))):
            names = ", ".join(map(repr, LAYERS))
            raise ValueError(f"layers must be {names} or 0 to {depth - 1}, not {layers!r}.")
        if pool not in (None, "none", "mean"):
            raise ValueError(f"pool must be None or 'mean', not {pool!r}.")
        return Layout(str(layers), pool or "none", "float32", depth, width)

    def _weights(self) -> Weights:
        return self._unpacked or unpacked(self._engine)

    def _language_model(self) -> LanguageModel:
        with self._packing:
            if isinstance(self._language, str):
                raise ValueError(self._language)
            if isinstance(self._language, Softmax):
                self._language = LanguageModel.of(self._engine, self._language)
            return self._language

    def __getstate__(self) -> dict[str, Any]:
        engine, softmax = self._engine, self._language
        if isinstance(softmax, LanguageModel):
            softmax = softmax.softmax()
        plain = softmax if isinstance(softmax, str) else (*softmax[:2], softmax.vocabulary.words)
        return {
            "format": _PICKLE_FORMAT,
            "arguments": (self._name, self._weights(), engine.states.stateful, self._settings),
            "states": (engine.start(), engine.states.carried),
            "softmax": plain,  # so that the pickle names no further class
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError("This model was pickled by a newer flash-elmo. Upgrade to load it.")
        Model.__init__(self, *state["arguments"])
        start, carried = map_tensors(lambda x: like(self._engine.stack.zero[0], x), state["states"])
        self._engine.start_from(start)
        self._engine.states.carried = carried
        match state.get("softmax"):
            case str(reason):
                self._language = reason
            case weight, bias, words:
                self._language = Softmax(weight, bias, Vocabulary(words))

    def __repr__(self) -> str:
        return f"<flash_elmo model {self._name}, {self._settings.precision}>"


class CommandModel(Model):
    """A model with what the commands need besides, which is no part of the public interface."""

    @staticmethod
    def load(
        source: Source, device: str, settings: Settings, stateful: bool = False
    ) -> "CommandModel":
        return _open(CommandModel, source, device, stateful, settings)

    @property
    def shape(self) -> tuple[int, int]:
        """How many layers it gives, and how wide each is."""
        return self._shape

    def digest(self) -> str:
        return digest(self._weights())

    def embed_batch(self, batch: TokenLists) -> list[np.ndarray]:
        return self._engine.embed_batch(batch)

    def embed_each(self, sentences: TokenLists, layout: Layout) -> Iterator[tuple[int, np.ndarray]]:
        """As `Engine.embed_each`. With carried state, every call must have the same layout."""
        return self._engine.embed_each(sentences, layout.lstm_layers)

    @property
    def carried(self) -> State | None:
        return self._engine.states.carried

    @carried.setter
    def carried(self, state: State | None) -> None:
        self._engine.states.carried = state


def _places(sentences: TokenLists, positions: Iterable[int]) -> list[int]:
    if isinstance(positions, str) or not isinstance(positions, Iterable):
        raise TypeError("positions must be a list, with a token's index for each sentence.")
    places = list(positions)
    if len(places) != len(sentences):
        raise ValueError(f"There are {len(sentences)} sentences, but {len(places)} positions.")
    for i, (place, size) in enumerate(zip(places, map(len, sentences), strict=True)):
        if not isinstance(place, Integral) or not -size <= int(place) < size:
            raise ValueError(f"positions[{i}] is {place!r}, but its sentence has {size} tokens.")
        if size - 1 > MAX_FILL_TOKENS:
            raise ValueError(
                f"sentences[{i}] has more than {MAX_FILL_TOKENS} tokens around its position. "
                "Give a shorter one."
            )
    return [int(place) % len(tokens) for place, tokens in zip(places, sentences, strict=True)]
