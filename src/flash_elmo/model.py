"""`load()`: from token lists to NumPy arrays."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast, overload

import numpy as np

from . import threads
from .arrays import State, like
from .backends import placed, usable_device
from .backends.base import Backend
from .characters import RAW_ADVICE, TokenLists, token_lists
from .checkpoints.packed import PackedModel
from .checkpoints.softmax import Softmax, Vocabulary
from .checkpoints.sources import Source, label, packed_here, read_for_predicting
from .checkpoints.urls import message_without_secrets, without_secrets
from .checks import self_check
from .language import filling, texts
from .language.doubts import warn_if_raw
from .language.scoring import LanguageModel, Score, TokenScores, summed
from .layout import LAYERS, Layout
from .progress import HIDDEN, Progress
from .settings import CANDIDATES, DEFAULT_MODEL, Settings
from .text import raw_language
from .weights import Weights, digest, map_tensors

if TYPE_CHECKING:
    import torch

    from .backends.cpu.forward import CpuForward

_PICKLE_FORMAT = 2  # Format 1 held tensors on the CPU too.
_NO_SOFTMAX = "This model was pickled without its softmax. Load it again."
_TOKENIZE = "give a list of texts and tokenize=True"
T = TypeVar("T")
Text = Iterable[Iterable[str]]  # lists of tokens, or raw texts with tokenize=True


def load(
    name_or_path: Source = DEFAULT_MODEL,
    device: "str | torch.device" = "cpu",
    stateful: bool = False,
    precision: str | None = None,
    backend: str = "auto",
    *,
    cache_mb: float = 256,
    softmax: bool = True,
    sha256: bool = False,
) -> "Model":
    """Load a folder, a zip, a packed file, a URL, an (options, weights) pair or a published name.

    The default is `mini`, the small English model in this package.
    `seeded:original`, `seeded:medium` and `seeded:small` are untrained models of those sizes.
    The next arguments are `Elmo`'s, but here no state is carried unless you ask, and `precision`
    is by default a packed file's own, and otherwise "fp32".

    `softmax=False` leaves out what only `score` and `fill` need, which can be larger than all the
    rest. `sha256=True` hashes the weights as they are read, and sets the model's `sha256`.
    """
    settings = Settings("fp32" if precision is None else precision, backend, cache_mb)
    if device != "cpu":  # Check the device before downloading anything.
        _refuse_file_as_device(name_or_path, device)
        if packed := packed_here(name_or_path):
            packed.require(device, precision, backend)
        device = usable_device(device)
    found, name = read_for_predicting(name_or_path, softmax), label(name_or_path)
    if isinstance(found, PackedModel):
        found.require(device, precision, backend)
        settings = replace(settings, precision=found.origin.precision)
        return Model(name, found, settings, stateful, found.why_no_softmax())
    weights, output = found
    hashed = digest(weights) if sha256 else None
    return Model(name, placed(weights, device), settings, stateful, output, hashed)


class Model:
    """What `load` returns. The name is public for annotations, but its constructor is not."""

    def __init__(
        self,
        name: str,
        weights: Weights | PackedModel,
        settings: Settings,
        stateful: bool = False,
        softmax: Softmax | str = _NO_SOFTMAX,
        sha256: str | None = None,
        *,
        kernels: Backend | None = None,
    ) -> None:
        """`softmax` may be the reason that there is none. A packed model brings its own.

        `kernels` is a backend that is to pack and run float32 weights, with no first-use check.
        """
        self._name, self._settings, self._checks_kernels = name, settings, kernels is None
        self._softmax = None if isinstance(softmax, str) else softmax
        self._softmax_error = softmax if isinstance(softmax, str) else _NO_SOFTMAX
        device = "cpu" if isinstance(weights, PackedModel) else weights.device()
        backend = kernels or self_check.checked_backend(settings, device, beside_torch=False)
        if backend.kind == "cpu" and kernels is None:
            if isinstance(weights, Weights):
                weights = PackedModel.pack(name, weights, self._softmax, backend.precision, sha256)
            self._softmax, sha256 = None, weights.origin.model_sha256
            cpu = cast("CpuForward", backend)
            self._engine = cpu.engine_on(*weights.layers(cpu), stateful, settings.cache_mb)
        else:
            assert isinstance(weights, Weights)
            self._engine = backend.engine(backend.place(weights), stateful, settings.cache_mb)
        self._weights, self.sha256 = weights, sha256
        self._file = self.packed.file if self.packed else None
        self._shape = 1 + self._engine.depth, self._engine.stack.zero[0].shape[2]
        self._language: LanguageModel | None = None  # made when it is first needed
        self._turns = threads.ReentrantLock() if stateful else None

    @property
    def packed(self) -> PackedModel | None:
        """Its layers, if it runs on the CPU's kernels."""
        return self._weights if isinstance(self._weights, PackedModel) else None

    @property
    def info(self) -> dict[str, Any]:
        """What it is and what it runs on, in plain values that `json.dumps` takes."""
        from importlib.metadata import version

        backend, caches = self._engine.stack.backend, self._engine.caches
        words = caches[:1]  # The others hold these words' input products.
        return {
            "version": version("flash-elmo"),
            "model": self._name,
            "layers": self._shape[0],
            "width": self.width,
            **self._weights.sizes(),
            **backend.describe(),
            "stateful": self._engine.states.stateful,
            "cache": {
                "limit_mb": self._settings.cache_mb if any(x.capacity for x in caches) else 0,
                "used_mb": round(sum(cache.used_bytes for cache in caches) / 1e6, 3),
                "words": sum(map(len, words)),
                "hits": sum(cache.hits for cache in words),
                "misses": sum(cache.misses for cache in words),
            },
        }

    @property
    def width(self) -> int:
        """The size of a token's vector in each layer."""
        return self._shape[1]

    @property
    def shape(self) -> tuple[int, int]:
        """How many layers it gives, and how wide each is."""
        return self._shape

    @property
    def precision(self) -> str:
        return self._settings.precision

    @property
    def carried(self) -> State | None:
        """The state that a stateful model's next batch starts from."""
        return self._engine.states.carried

    @carried.setter
    def carried(self, state: State | None) -> None:
        self._engine.states.carried = state

    @property
    def vocabulary(self) -> tuple[str, ...]:
        """The words that the softmax can predict. `embed` takes any other word as well."""
        return self._language_model().vocabulary.words

    @overload
    def embed(
        self,
        sentences: Text,
        layers: str | int = ...,
        pool: Literal["none"] | None = ...,
        *,
        tokenize: bool = ...,
        language: str = ...,
        progress: bool = ...,
    ) -> list[np.ndarray]: ...

    @overload
    def embed(
        self,
        sentences: Text,
        layers: str | int = ...,
        pool: Literal["mean"] = ...,
        *,
        tokenize: bool = ...,
        language: str = ...,
        progress: bool = ...,
    ) -> np.ndarray: ...

    def embed(
        self,
        sentences: Text,
        layers: str | int = "all",
        pool: str | None = None,
        *,
        tokenize: bool = False,
        language: str = "en",
        progress: bool = False,
    ) -> list[np.ndarray] | np.ndarray:
        """One float32 array of shape (layers, tokens, width) for each list of tokens.

        With `layers` as "top", "average", "sum" or a layer's number, the first axis goes. With
        `pool="mean"` the tokens' axis goes, and the result is one array with a row a sentence.

        With `tokenize`, each sentence is a raw string, which is cut by Moses' rules for `language`.
        `progress` draws a bar on standard error.

        A stateful model takes the sentences in order, 64 at a time, like `allennlp elmo`.
        Several threads may call this at once. On a stateful model, their calls take turns.
        """
        layout, lists = self._layout(layers, pool), self._read(sentences, tokenize, language)
        # A layer above the wanted one must still run if it has state to carry.
        depth = None if self._engine.states.stateful else layout.lstm_layers
        found: Any = [None] * len(lists)
        if layout.pool == "mean":
            found = np.empty((len(lists), *layout.shape(0)), np.float32)
        with self._call(), Progress(progress, "tokens", sum(map(len, lists))) as bar:
            for batch in self._engine.embed(lists, layout, depth):
                arrays = batch.views() if layout.pool == "mean" else self._engine.separate(batch)
                for i, vectors in zip(batch.numbers, arrays, strict=True):
                    found[i] = layout.shaped(vectors)
                bar.advance(sum(map(len, map(lists.__getitem__, batch.numbers))))
                del batch, arrays  # Only one batch is held at a time.
        return found

    def embed_batch(self, batch: TokenLists, marks: bool = False) -> list[np.ndarray]:
        """As `embed`, but the sentences run as one batch, so each carries its own row's state.

        With `marks`, each array also has the vectors of <S> and </S>.
        """
        with self._call():
            return self._engine.embed_batch(batch, marks)

    def embed_each(self, sentences: TokenLists, layout: Layout) -> Iterator[tuple[int, np.ndarray]]:
        """Each sentence's number and its array in this layout, holding one batch at a time.

        They come in no fixed order. With carried state, every call must have the same layout.
        """
        for batch in self._each_checked(self._engine.embed(sentences, layout, layout.lstm_layers)):
            yield from zip(
                batch.numbers, map(layout.stored, map(layout.shaped, batch.views())), strict=True
            )
            del batch

    def clear_cache(self) -> None:
        """Forget the cached words, so that a benchmark can start cold."""
        for cache in self._engine.caches:
            cache.clear()

    def score(
        self,
        sentences: Text,
        *,
        unknown: str = "spell",
        tokenize: bool = False,
        language: str = "en",
        progress: bool = False,
    ) -> list[Score]:
        """Each text's `forward` and `backward` log-probability, as natural logarithms.

        Each is a sum of `predictions` terms, and is NaN for an empty text. `unknown` counts the
        tokens outside `vocabulary`. Such a token gets the probability of <UNK> times that of its
        spelling. With `unknown="unk"` it gets that of <UNK> alone, as in published perplexities.

        With `tokenize`, a text may have several sentences. The other arguments are as for `embed`.
        """
        return list(map(summed, self._scored(sentences, unknown, tokenize, language, progress)))

    def score_tokens(
        self,
        sentences: Text,
        *,
        unknown: str = "spell",
        tokenize: bool = False,
        language: str = "en",
        progress: bool = False,
    ) -> list[TokenScores]:
        """For each text, its `tokens` and each one's `forward` and `backward` log-probability.

        They are natural logarithms, so a surprisal in bits is `-forward / math.log(2)`. With the
        closing marks' terms, `forward_end` and `backward_end`, they add up to `score`. `unknown`
        marks the tokens outside `vocabulary`.

        The arguments are as for `score`. With `tokenize`, each token has the offsets `start` and
        `end` in its text.
        """
        return self._scored(sentences, unknown, tokenize, language, progress, offsets=True)

    def fill(
        self,
        sentences: Text,
        positions: Iterable[int],
        top: int | None = None,
        candidates: int | Iterable[str] = CANDIDATES,
        *,
        unknown: str = "spell",
        progress: bool = False,
    ) -> list[filling.Ranking]:
        """For each sentence, (word, probability) pairs for its position, the likeliest first.

        The token at that position, a blank or a word, is hidden from the model. `candidates` are
        tried in its place, and the time grows with their number. They are one of these:

        - A number of words for the model to choose. It does not offer the word that it replaces,
          gives the best 10 unless `top` is set, and drops the hopeless ones early. The
          probabilities are shares among those that remain.
        - 0, to rank the whole vocabulary by what the two directions expect there. This is fastest.
        - Your own words, which may include the one in place. You get all unless `top` is set.
          `unknown` is as for `score`.
        """
        lists = self._read(sentences, tokenize=None)
        with Progress(progress, "sentences", len(lists)) as bar:
            return list(bar.over(self.fill_each(lists, positions, top, candidates, unknown)))

    def token_scores(
        self, texts: Iterable[TokenLists], unknown: str = "spell", bar: Progress = HIDDEN
    ) -> Iterator[TokenScores]:
        """As `score_tokens`, for a stream of texts. Each text is a list of sentences."""
        return self._each_checked(self._language_model().token_scores(texts, unknown, bar))

    def total_score(self, sentences: Iterable[list[str]]) -> Score:
        """The sum of their scores over the closed vocabulary, from which perplexity is reported."""
        with self._call():
            return self._language_model().total(sentences)

    def fill_each(
        self,
        sentences: TokenLists,
        positions: Iterable[int],
        top: int | None,
        candidates: int | Iterable[str],
        unknown: str = "spell",
    ) -> Iterator[filling.Ranking]:
        """As `fill`, but each ranking is given as soon as it is known."""
        model = self._language_model()
        found = filling.rankings(model, sentences, positions, top, candidates, unknown)
        return self._each_checked(found)

    def warm_up(self, sentences: Text) -> None:
        """Start every later sentence from the state that these leave, read one after another.

        Each call begins again from zero, so `warm_up([])` undoes a warm-up and any carried state.
        """
        lists = token_lists(sentences, "sentences")
        with self._call():
            self._engine.warm_up(lists)

    def _read(
        self, sentences: Text, tokenize: bool | None, language: str = "en", stacklevel: int = 3
    ) -> TokenLists:
        """`tokenize` is None for a method that has no such argument."""
        if code := raw_language(tokenize, None if language == "en" else language):
            lists = texts.tokenized(sentences, code, offsets=False)
        else:
            advice = RAW_ADVICE if tokenize is None else _TOKENIZE
            lists = token_lists(sentences, "sentences", advice)
            if texts.has_sentences_as_tokens(lists):
                warnings.warn(
                    "Whole sentences seem to be given as single tokens, and each is being read as "
                    f"one word. For raw text, {advice}.",
                    stacklevel=stacklevel,
                )
        return lists

    @contextmanager
    def _call(self) -> Iterator[None]:
        """Calls on a stateful model take turns."""
        if self._turns and self._turns.is_mine():
            raise RuntimeError(
                "A stateful model cannot be called during one of its own calls, as from a signal's "
                "handler, because its state would be that of neither. Load a second model for that."
            )
        with self._turns or nullcontext():
            self._check()
            yield
            self._check()

    def _each_checked(self, results: Iterator[T]) -> Iterator[T]:
        """For a stream, whose reader may pause for any length of time between two results."""
        self._check()
        for result in results:
            self._check()
            yield result
            del result
            self._check()

    def _check(self) -> None:
        """A packed file may have been overwritten, or the number of torch's threads changed."""
        if self._file:
            self._file.require_unchanged()
        if self._checks_kernels:
            self_check.verify(self._engine.stack.backend)

    def _scored(
        self,
        sentences: Text,
        unknown: str,
        tokenize: bool,
        language: str,
        progress: bool,
        offsets: bool = False,
    ) -> list[TokenScores]:
        if code := raw_language(tokenize, None if language == "en" else language):
            found = texts.raw_sentences(sentences, code, offsets)
        else:
            found = [[tokens] for tokens in self._read(sentences, False, stacklevel=4)]
        with self._call():
            scores = self._language_model().score_texts(found, unknown, progress)
        if not tokenize:
            warn_if_raw(scores, _TOKENIZE)
        return scores

    def _layout(self, layers: str | int, pool: str | None) -> Layout:
        depth, width = self._shape
        if str(layers) not in LAYERS and str(layers) not in map(str, range(depth)):
            names = ", ".join(map(repr, LAYERS))
            raise ValueError(f"layers must be {names} or 0 to {depth - 1}, not {layers!r}.")
        if pool not in (None, "none", "mean"):
            raise ValueError(f"pool must be None or 'mean', not {pool!r}.")
        return Layout(str(layers), pool or "none", "float32", depth, width)

    def _language_model(self) -> LanguageModel:
        if self._language is None:
            backend = cast("CpuForward", self._engine.stack.backend)
            softmax = self.packed.softmax(backend) if self.packed else self._softmax
            if softmax is None:
                raise ValueError(self._softmax_error)
            self._language = LanguageModel.of(self._engine, softmax)
        return self._language

    def __getstate__(self) -> dict[str, Any]:
        """The softmax and a packed model are stored as plain data, which names no class."""
        engine, softmax = self._engine, self._softmax
        weights = self.packed.to_bytes() if self.packed else self._weights
        return {
            "format": _PICKLE_FORMAT,
            "arguments": (self._name, weights, engine.states.stateful, self._settings),
            "states": (engine.start(), engine.states.carried),
            "softmax": (*softmax[:2], softmax.vocabulary.words) if softmax else self._softmax_error,
            "sha256": self.sha256,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError("This model was pickled by a newer flash-elmo. Upgrade to load it.")
        name, weights, stateful, settings = state["arguments"]
        name, softmax = without_secrets(name), state.get("softmax", _NO_SOFTMAX)
        softmax = message_without_secrets(softmax) if isinstance(softmax, str) else softmax
        if isinstance(weights, bytes):
            weights = PackedModel.from_bytes(name, weights)
            softmax = softmax or weights.why_no_softmax()
        elif not isinstance(softmax, str):
            softmax = Softmax(softmax[0], softmax[1], Vocabulary(softmax[2]))
        Model.__init__(self, name, weights, settings, stateful, softmax, state.get("sha256"))
        start, carried = map_tensors(lambda x: like(self._engine.stack.zero[0], x), state["states"])
        self._engine.start_from(start)
        self._engine.states.carried = carried

    def __repr__(self) -> str:
        return f"<flash_elmo model {self._name}, {self._settings.precision}>"


def _refuse_file_as_device(source: Source, device: object) -> None:
    """`Elmo` takes a model's two files as two arguments, but `load` takes a device second."""
    if isinstance(device, os.PathLike) or (isinstance(device, str) and {*device} & {*"./\\"}):
        source, device = without_secrets(str(source)), without_secrets(str(device))
        raise ValueError(
            f"{device} is a file, where the device belongs. Give a model's options and weights "
            f"as one pair: load(({source!r}, {device!r}))."
        )
