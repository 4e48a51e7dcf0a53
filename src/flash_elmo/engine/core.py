"""The engine, through which every caller runs a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..backends.backward import TrainingBackend
from ..backends.base import Backend, copy_parts
from ..characters import Speller, TokenLists, speller
from ..reference import State
from ..weights import EncoderWeights, StackWeights, Weights
from .batches import BATCH_TOKENS, CARRIED_ROWS, STREAMED_TOKENS, by_length, groups_of
from .callers import Callers
from .encoder import Encoder, KernelEncoder, ReferenceEncoder
from .kernel_stack import KernelStack
from .sentences import Sentences, from_tokens
from .stack import NoLayers, ReferenceStack, Stack
from .states import States
from .trainable import TrainableEncoder, TrainableStack

# A word's vector saves as much work as its input products, in a sixtieth of the space.
_FRACTION_FOR_VECTORS = 1 / 8


@dataclass
class Engine:
    """Layers are (1 + LSTM layers, tokens, 2 * width), with the sentences end to end."""

    spell: Speller
    encoder: Encoder
    stack: Stack
    states: States
    callers: Callers | None = None  # with this, several threads' stateless calls run as one batch

    def read(self, batch: TokenLists) -> tuple[Tensor, Sentences]:
        """The distinct words' vectors, and the sentences in terms of them."""
        words, sentences = from_tokens(batch, self.spell)
        return self.encoder(words), sentences

    def marked_layers(self, vectors: Tensor, sentences: Sentences) -> Tensor:
        """The layers of each sentence's tokens and of the marks around them."""
        return self.states.run(self.stack, vectors, sentences.marked())

    def layers(self, vectors: Tensor, sentences: Sentences) -> Tensor:
        """The layers of the tokens alone."""
        if self.states.stateful:
            return sentences.unmarked(self.marked_layers(vectors, sentences))
        return self.stack.run_fresh(vectors, sentences, self.states.start or self.stack.zero)

    def embed_batch(self, batch: TokenLists) -> list[np.ndarray]:
        """Run one batch as it is given, and return each sentence's float32 layers."""
        return self._copies(*self._run(batch, self.states.start or self.stack.zero))

    def embed(self, sentences: TokenLists) -> list[np.ndarray]:
        """The same for any number of sentences, which this sorts and batches."""
        found: dict[int, np.ndarray] = {}
        for numbers, *result in self._each_batch(sentences, BATCH_TOKENS):
            found.update(zip(numbers, self._copies(*result), strict=True))
            del result
        return [found[i] for i in range(len(found))]

    def embed_each(self, sentences: TokenLists) -> Iterator[tuple[int, np.ndarray]]:
        """Each sentence's number and a view of its layers, holding one small batch at a time."""
        for numbers, layers, firsts, lengths in self._each_batch(sentences, STREAMED_TOKENS):
            for number, first, length in zip(numbers, firsts, lengths, strict=True):
                yield number, layers[:, first : first + length]
            del layers

    def batches(self, sentences: TokenLists, enough: int = STREAMED_TOKENS) -> Iterator[list[int]]:
        """The numbers of the sentences that run together. Carried state keeps them in order."""
        if self.states.stateful:
            return groups_of(range(len(sentences)), CARRIED_ROWS)
        backend = self.stack.backend
        if backend is None or not backend.shares_steps:
            return by_length(sentences, backend.max_rows if backend else CARRIED_ROWS, 0)
        return by_length(sentences, backend.max_rows, enough)

    def warm_up(self, sentences: TokenLists) -> None:
        """Start later sentences from the state that these leave, read one after another."""
        reader = replace(self, states=States(stateful=True))
        for sentence in sentences:
            reader.marked_layers(*reader.read([sentence]))
        self.states = States(self.states.stateful, start=reader.states.carried)

    def _each_batch(
        self, sentences: TokenLists, enough: int
    ) -> Iterator[tuple[list[int], np.ndarray, np.ndarray, np.ndarray]]:
        """Without state, a repeated sentence runs once, however far apart its copies are."""
        start = self.states.start or self.stack.zero  # another thread's warm-up may change it
        copies: dict[object, list[int]] = {}
        for i, sentence in enumerate(sentences):
            copies.setdefault(i if self.states.stateful else tuple(sentence), []).append(i)
        groups = list(copies.values())
        distinct = [sentences[group[0]] for group in groups]
        for batch in self.batches(distinct, enough):
            layers, firsts, lengths = self._run([distinct[i] for i in batch], start)
            counts, numbers = [len(groups[i]) for i in batch], [n for i in batch for n in groups[i]]
            yield numbers, layers, firsts.repeat(counts), lengths.repeat(counts)
            del layers

    def _run(self, batch: TokenLists, start: State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The batch's layers, and where each sentence's tokens start in them, and how many."""
        (words, sentences), marks = from_tokens(batch, self.spell), int(self.states.stateful)
        if marks:  # left in, which spares a copy of the batch
            layers = self.marked_layers(self.encoder(words), sentences)
        elif self.callers:
            layers = self.callers.layers(words, sentences, start)
        else:
            layers = self.stack.run_fresh(self.encoder(words), sentences, start)
        firsts = (sentences.lengths + 2 * marks).cumsum() - sentences.lengths - marks
        return layers.float().numpy(force=True), firsts, sentences.lengths

    def _copies(
        self, layers: np.ndarray, firsts: np.ndarray, lengths: np.ndarray
    ) -> list[np.ndarray]:
        """So that keeping one sentence does not keep its whole batch in memory."""
        if lengths.tolist() == [layers.shape[1]]:
            return [np.ascontiguousarray(layers)]
        if self.stack.backend:
            return self.stack.backend.copy_parts(layers, firsts, lengths)
        return copy_parts(layers, firsts, lengths)


def assemble(
    backend: Backend | None,
    weights: Weights,
    stateful: bool = False,
    cache_mb: float = 0,
    needs_grad: bool = False,
) -> Engine:
    """An engine on exactly these kernels, or on the reference for None."""
    encoder = make_encoder(backend, weights.encoder, cache_mb, needs_grad)
    stack = make_stack(backend, weights.stack, cache_mb, needs_grad)
    # On a GPU, each thread may have its own stream.
    joins = isinstance(stack, KernelStack) and stack.backend.shares_steps
    callers = Callers(encoder, cast(KernelStack, stack)) if joins else None
    return Engine(speller(weights.encoder), encoder, stack, States(stateful), callers)


def make_encoder(
    backend: Backend | None, weights: EncoderWeights, cache_mb: float, needs_grad: bool
) -> Encoder:
    if backend is None:
        return ReferenceEncoder(weights)
    if needs_grad:
        assert isinstance(backend, TrainingBackend)
        return TrainableEncoder(backend, weights)
    with torch.inference_mode(False), torch.no_grad():
        return KernelEncoder(backend, weights, cache_mb * 1e6 * _FRACTION_FOR_VECTORS)


def make_stack(
    backend: Backend | None, weights: StackWeights, cache_mb: float, needs_grad: bool
) -> Stack:
    if not weights.layers:
        return NoLayers()
    if backend is None:
        return ReferenceStack(weights)
    if needs_grad:
        assert isinstance(backend, TrainingBackend)
        return TrainableStack(backend, weights)
    with torch.inference_mode(False), torch.no_grad():
        return KernelStack(backend, weights, cache_mb * 1e6 * (1 - _FRACTION_FOR_VECTORS))
