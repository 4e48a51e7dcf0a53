"""The engine, through which every caller runs a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..backends.backward import TrainingBackend
from ..backends.base import Backend
from ..characters import Speller, TokenLists, speller
from ..weights import EncoderWeights, StackWeights, Weights
from .batches import CARRIED_ROWS, by_length, groups_of
from .encoder import Encoder, KernelEncoder, ReferenceEncoder
from .kernel_stack import KernelStack
from .sentences import Sentences, from_tokens
from .stack import ReferenceStack, Stack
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

    def embed_batch(self, batch: TokenLists) -> Iterator[np.ndarray]:
        """Run one batch as it is given, and then yield each sentence's float32 layers."""
        vectors, sentences = self.read(batch)
        marks = int(self.states.stateful)  # cut off below, which spares a copy of the batch
        layers = (self.marked_layers if marks else self.layers)(vectors, sentences)
        ends = (sentences.lengths + 2 * marks).cumsum()
        parts = np.split(layers.float().numpy(force=True), ends[:-1], axis=1)
        parts = [part[:, marks : part.shape[1] - marks] for part in parts]
        # Copies, so that keeping one sentence does not keep its whole batch in memory.
        return map(np.copy, parts) if len(parts) > 1 else iter(parts)

    def embed_each(self, sentences: TokenLists) -> Iterator[tuple[int, np.ndarray]]:
        """Each sentence's number and layers, in any order, holding one batch at a time."""
        engine = replace(self)  # another thread's warm-up must not split this call
        for numbers in self.batches(sentences):
            batch = [sentences[i] for i in numbers]
            yield from zip(numbers, engine.embed_batch(batch), strict=True)

    def embed(self, sentences: TokenLists) -> list[np.ndarray]:
        found = dict(self.embed_each(sentences))
        return [np.ascontiguousarray(found[i]) for i in range(len(found))]

    def batches(self, sentences: TokenLists) -> Iterator[list[int]]:
        """The numbers of the sentences that run together. Carried state keeps them in order."""
        if self.states.stateful:
            return groups_of(range(len(sentences)), CARRIED_ROWS)
        backend = self.stack.backend
        return by_length(sentences, backend.max_rows if backend else CARRIED_ROWS)

    def warm_up(self, sentences: TokenLists) -> None:
        """Start later sentences from the state that these leave, read one after another."""
        reader = replace(self, states=States(stateful=True))
        for sentence in sentences:
            reader.marked_layers(*reader.read([sentence]))
        self.states = States(self.states.stateful, start=reader.states.carried)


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
    return Engine(speller(weights.encoder), encoder, stack, States(stateful))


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
    if backend is None:
        return ReferenceStack(weights)
    if needs_grad:
        assert isinstance(backend, TrainingBackend)
        return TrainableStack(backend, weights)
    with torch.inference_mode(False), torch.no_grad():
        return KernelStack(backend, weights, cache_mb * 1e6 * (1 - _FRACTION_FOR_VECTORS))
