"""The engine, through which every caller runs a model."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from .. import threads
from ..arrays import Array, State
from ..batches import CARRIED_ROWS, STREAMED_TOKENS, by_length, in_order
from ..characters import MARKS, Speller, TokenLists
from ..layout import Layout
from .cache import RowCache
from .callers import Callers
from .encoder import Encoder
from .selection import EVERYTHING, Selection
from .sentences import Sentences, from_tokens
from .stack import Stack
from .states import States


class Embedded(NamedTuple):
    """A batch's vectors on the host, and where in them each numbered sentence's are."""

    numbers: Sequence[int]
    vectors: np.ndarray  # (layers, rows, width), where a row is a token or a pooled sentence
    firsts: list[int]
    lengths: list[int]

    def views(self) -> Iterator[np.ndarray]:
        for first, length in zip(self.firsts, self.lengths, strict=True):
            yield self.vectors[:, first : first + length]


@dataclass
class Engine:
    """Layers are (1 + LSTM layers, tokens, 2 * width), with the sentences end to end.

    `depth` is the number of LSTM layers to run, where those above are not wanted.
    """

    spell: Speller
    encoder: Encoder
    stack: Stack
    states: States
    callers: Callers | None = None  # With this, several threads' stateless calls run as one batch.
    # By depth, the state before the opening marks and the state after them.
    _starts: dict[int, State] = field(default_factory=dict)
    _opened: dict[int, tuple[State, State]] = field(default_factory=dict)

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
        if depth not in starts:  # The same tuple each time lets its opened state be remembered.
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

    def run(
        self,
        batch: TokenLists,
        marks: bool,
        start: State | None = None,
        selection: Selection = EVERYTHING,
        first_row: int = 0,
    ) -> Array:
        """The layers of one batch's tokens, and if asked of the marks around each sentence.

        As many layers run as `start` has. The batch's carried states begin at `first_row`.
        """
        words, sentences = from_tokens(batch, self.spell)
        start = start or self.start()
        if self.states.stateful:
            vectors, marked = self.encoder(words), sentences.marked()
            layers = self.states.run(self.stack, vectors, marked, start, selection, first_row)
            return layers if marks else sentences.unmarked(layers)
        # The opening mark's step is then a constant, and the closing one's affects no token.
        sentences, start = (sentences.marked(), start) if marks else (sentences, self._open(start))
        layers = self.callers.run(words, sentences, start, selection) if self.callers else None
        if layers is None:
            layers, _ = self.stack.run_selected(self.encoder(words), sentences, start, selection)
        return layers

    def run_on(self, vectors: Array, sentences: Sentences, marks: bool) -> Array:
        """The same, for a caller that has the distinct words' vectors."""
        if not (marks or self.states.stateful):
            start = self.stack.opened(vectors, self.start())
            return self.stack.run(vectors, sentences, start, keep_state=False)[0]
        layers = self.states.run(self.stack, vectors, sentences.marked(), self.start())
        return layers if marks else sentences.unmarked(layers)

    def batches(self, sentences: TokenLists) -> Iterator[list[int]]:
        """The numbers of the sentences that run together. Carried state keeps them in order."""
        if self.states.stateful:
            return in_order(sentences)
        backend = self.stack.backend
        return by_length(sentences, backend.max_rows, STREAMED_TOKENS * backend.shares_steps)

    def top_layers(self, sentences: TokenLists) -> Iterator[tuple[list[int], Array]]:
        """For each batch, its sentences' numbers, and the top layer of their tokens and marks."""
        start, top = self.start(), Selection(range(self.depth, self.depth + 1))
        for numbers in self.batches(sentences):
            batch = [sentences[i] for i in numbers]
            yield numbers, self.run(batch, True, start, top, numbers[0] % CARRIED_ROWS)[0]

    def embed(
        self, sentences: TokenLists, layout: Layout, depth: int | None = None
    ) -> Iterator[Embedded]:
        """One batch at a time. Without state, a repeated sentence runs only once.

        A batch's vectors may be overwritten by the next one's, so copy what you keep.
        """
        start = self.start(depth)  # Another thread's warm-up then changes nothing half way.
        if len(sentences) == 1:
            yield self._embedded([[0]], sentences, layout, start)
            return
        copies: dict[object, list[int]] = {}
        for i, sentence in enumerate(sentences):
            copies.setdefault(i if self.states.stateful else tuple(sentence), []).append(i)
        groups = list(copies.values())
        distinct = [sentences[group[0]] for group in groups]
        batches = [
            ([groups[i] for i in x], [distinct[i] for i in x]) for x in self.batches(distinct)
        ]
        room = self._room_for([batch for _, batch in batches], layout)
        for numbers, batch in batches:
            yield self._embedded(numbers, batch, layout, start, room if len(batch) > 1 else None)

    def embed_batch(self, batch: TokenLists, marks: bool = False) -> list[np.ndarray]:
        """Run one batch as it is given, and return each sentence's float32 layers."""
        layers = self.stack.backend.to_host(self.run(batch, marks))
        lengths = [len(sentence) + 2 * marks for sentence in batch]
        firsts = list(accumulate(lengths, initial=0))[:-1]
        return self.separate(Embedded(range(len(batch)), layers, firsts, lengths))

    def separate(self, batch: Embedded) -> list[np.ndarray]:
        """Each sentence's vectors in an array of its own, so that keeping one holds no others."""
        # The threads belong to whoever is doing the other callers' work.
        with threads.using(1) if self.callers and self.callers.busy else nullcontext():
            return self.stack.backend.copy_parts(batch.vectors, batch.firsts, batch.lengths)

    def _room_for(self, batches: list[TokenLists], layout: Layout) -> Array | None:
        """One buffer for the batches to use in turn, because fresh pages are slow to touch.

        A batch of one sentence gets an array of its own, which its caller can keep.
        """
        tokens = [sum(map(len, batch)) + 2 * len(batch) for batch in batches if len(batch) > 1]
        if len(tokens) < 2 or layout.pool == "mean":
            return None
        return self.stack.backend.empty(len(layout.needed_layers) * max(tokens) * layout.width)

    def _embedded(
        self,
        groups: list[list[int]],
        batch: TokenLists,
        layout: Layout,
        start: State,
        room: Array | None = None,
    ) -> Embedded:
        """`groups` has the numbers of the copies of each sentence in the batch."""
        marks = self.states.stateful  # They must run anyway, and leaving them in spares a copy.
        selection = Selection(layout.needed_layers, layout.pool == "mean", marks, room)
        found = self.run(batch, marks, start, selection, groups[0][0] % CARRIED_ROWS)
        to_host, lengths = self.stack.backend.to_host, list(map(len, batch))
        if selection.pooled:
            means = layout.merged(to_host(found) / np.maximum(lengths, 1)[:, None])
            vectors, firsts, lengths = means, list(range(len(batch))), [1] * len(batch)
        else:
            vectors = to_host(layout.merged(found))
            firsts = list(accumulate((n + 2 * marks for n in lengths[:-1]), initial=int(marks)))
        numbers = list(chain.from_iterable(groups))
        if len(numbers) > len(batch):
            counts = list(map(len, groups))
            firsts, lengths = (np.repeat(x, counts).tolist() for x in (firsts, lengths))
        return Embedded(numbers, vectors, firsts, lengths)

    def _open(self, start: State) -> State:
        """As `Stack.opened`, which would have to compare the marks' vectors on the device."""
        known = self._opened.get(len(start[0]))
        if not known or known[0] is not start:
            vectors = self.encoder(self.spell(list(MARKS)))
            known = self._opened[len(start[0])] = start, self.stack.opened(vectors, start)
        return known[1]
