"""The engine, through which every caller runs a model."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .. import threads
from ..arrays import Array, State, concatenate, take, to_numpy
from ..batches import BATCH_TOKENS, CARRIED_ROWS, STREAMED_TOKENS, by_length, groups_of
from ..characters import Speller, TokenLists
from .cache import RowCache
from .callers import Callers
from .encoder import Encoder
from .sentences import Sentences, from_tokens
from .stack import Stack
from .states import States


class _Batch(NamedTuple):
    """A batch's layers, and where in them the tokens of each numbered sentence are."""

    numbers: list[int]
    layers: np.ndarray
    firsts: np.ndarray
    lengths: np.ndarray


@dataclass
class Engine:
    """Layers are (1 + LSTM layers, tokens, 2 * width), with the sentences end to end.

    `depth` is the number of LSTM layers to run, where those above are not wanted.
    """

    spell: Speller
    encoder: Encoder
    stack: Stack
    states: States
    callers: Callers | None = None  # with this, several threads' stateless calls run as one batch
    _starts: dict[int, State] = field(default_factory=dict)  # by depth

    @property
    def depth(self) -> int:
        return len(self.stack.zero[0])

    @property
    def caches(self) -> list[RowCache]:
        """That of the word vectors, then those of their input products. The reference has none."""
        return [*self.encoder.caches, *self.stack.caches]

    def start(self, depth: int | None = None) -> State:
        """The state of a sentence that has nothing carried: zero, or what a warm-up left."""
        starts, depth = self._starts, self.depth if depth is None else depth
        if depth not in starts:  # the same tuple each time, which lets the stack remember it
            whole = starts.setdefault(self.depth, self.stack.zero)
            starts.setdefault(depth, (whole[0][:depth], whole[1][:depth]))
        return starts[depth]

    def start_from(self, start: State | None) -> None:
        """Forget any carried state too."""
        self._starts = {self.depth: start} if start else {}
        self.states = States(self.states.stateful)

    def warm_up(self, sentences: TokenLists) -> None:
        """Start later sentences from the state that these leave, read one after another."""
        reader = replace(self, states=States(stateful=True), _starts={})
        for sentence in sentences:
            reader.run([sentence], marks=True)
        self.start_from(reader.states.carried)

    def run(self, batch: TokenLists, marks: bool, depth: int | None = None) -> Array:
        """The layers of one batch's tokens, and if asked of the marks around each sentence."""
        words, sentences = from_tokens(batch, self.spell)
        if self.callers and not self.states.stateful and depth != 0 and any(batch):
            read = sentences.marked() if marks else sentences
            layers = self.callers.layers(words, read, self.start(depth), marks)
            if layers is not None:
                return layers
        return self.run_on(self.encoder(words), sentences, marks, depth)

    def run_on(
        self, vectors: Array, sentences: Sentences, marks: bool, depth: int | None = None
    ) -> Array:
        """The same, for a caller that has the distinct words' vectors."""
        if depth == 0:
            words = take(vectors, (sentences.marked() if marks else sentences).tokens, axis=0)
            return concatenate([words, words], axis=1)[None]
        if not (marks or self.states.stateful):
            return self.stack.run_fresh(vectors, sentences, self.start(depth))
        layers = self.states.run(self.stack, vectors, sentences.marked(), self.start(depth))
        return layers if marks else sentences.unmarked(layers)

    def embed_batch(self, batch: TokenLists, marks: bool = False) -> list[np.ndarray]:
        """Run one batch as it is given, and return each sentence's float32 layers."""
        return self._copies(self._embedded(batch, None, marks))

    def embed(self, sentences: TokenLists) -> list[np.ndarray]:
        """The same for any number of sentences, which this sorts and batches."""
        found: dict[int, np.ndarray] = {}
        for batch in self._each_batch(sentences, BATCH_TOKENS, None):
            found.update(zip(batch.numbers, self._copies(batch), strict=True))
            del batch
        return [found[i] for i in range(len(found))]

    def embed_each(
        self, sentences: TokenLists, depth: int | None = None
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each sentence's number and a view of its layers, holding one small batch at a time."""
        for numbers, layers, firsts, lengths in self._each_batch(sentences, STREAMED_TOKENS, depth):
            for number, first, length in zip(numbers, firsts, lengths, strict=True):
                yield number, layers[:, first : first + length]
            del layers

    def batches(self, sentences: TokenLists, enough: int = STREAMED_TOKENS) -> Iterator[list[int]]:
        """The numbers of the sentences that run together. Carried state keeps them in order."""
        if self.states.stateful:
            return groups_of(range(len(sentences)), CARRIED_ROWS)
        backend = self.stack.backend
        return by_length(sentences, backend.max_rows, enough if backend.shares_steps else 0)

    def _each_batch(
        self, sentences: TokenLists, enough: int, depth: int | None
    ) -> Iterator[_Batch]:
        """Without state, a repeated sentence runs once, however far apart its copies are."""
        engine = replace(self)  # so that another thread's warm-up changes nothing half way
        copies: dict[object, list[int]] = {}
        for i, sentence in enumerate(sentences):
            copies.setdefault(i if self.states.stateful else tuple(sentence), []).append(i)
        groups = list(copies.values())
        distinct = [sentences[group[0]] for group in groups]
        for chosen in self.batches(distinct, enough):
            batch = [distinct[i] for i in chosen]
            _, layers, firsts, lengths = engine._embedded(batch, depth)  # noqa: SLF001
            numbers = [number for i in chosen for number in groups[i]]
            counts = [len(groups[i]) for i in chosen]
            yield _Batch(numbers, layers, firsts.repeat(counts), lengths.repeat(counts))
            del layers

    def _embedded(self, batch: TokenLists, depth: int | None, with_marks: bool = False) -> _Batch:
        marks = with_marks or self.states.stateful  # They ran anyway, so this spares a copy.
        layers = to_numpy(self.run(batch, marks, depth))
        lengths = np.fromiter(map(len, batch), np.int64, len(batch))
        firsts = (lengths + 2 * marks).cumsum() - lengths - marks
        return _Batch(
            list(range(len(batch))), layers, firsts - with_marks, lengths + 2 * with_marks
        )

    def _copies(self, batch: _Batch) -> list[np.ndarray]:
        """So that keeping one sentence does not keep its whole batch in memory."""
        if batch.lengths.tolist() == [batch.layers.shape[1]]:
            return [np.ascontiguousarray(batch.layers)]
        # The threads belong to whoever is doing the other callers' work.
        with threads.using(1) if self.callers and self.callers.busy else nullcontext():
            return self.stack.backend.copy_parts(batch.layers, batch.firsts, batch.lengths)
