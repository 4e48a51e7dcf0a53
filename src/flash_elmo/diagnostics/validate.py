"""Compares backends with the float64 reference, kernel by kernel and layer by layer."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .. import reference
from ..backends.base import KernelBackend
from ..backends.reference import ReferenceBackend, ReferenceStack
from ..characters import speller
from ..checks.tolerance import Error, compare
from ..engine.kernel_stack import KernelStack
from ..engine.layers import StackLayers
from ..engine.sentences import Sentences, from_tokens
from ..tensors import as_tensors
from ..weights import StackWeights, Weights


class Check(NamedTuple):
    backend: str
    name: str
    error: Error


class Validator:
    """Holds the exact result of every stage for one model and text."""

    def __init__(self, weights: Weights, batch: list[list[str]]) -> None:
        self._weights = weights
        self._words, self._sentences = from_tokens(batch, speller(weights.encoder))
        encoder, stack = as_tensors(weights, dtype=torch.float64)
        ids = torch.from_numpy(self._words)
        self._characters = ids[:, : encoder.max_characters].contiguous()
        parts = self._characters.split(256)
        stages = [torch.cat([reference.char_conv(part, encoder.conv) for part in parts])]
        for layer in encoder.highways:
            stages.append(reference.highway(stages[-1], layer))
        joined = reference.with_word_embedding(stages[-1], ids, encoder.word_embedding)
        vectors = reference.linear(joined, encoder.projection)
        self._stages = [*stages, joined, vectors]
        exact = ReferenceBackend().engine(Weights(encoder, stack), stateful=True)
        self._fresh, self._carried = (
            exact.run_on(vectors, self._sentences, marks=True) for _ in range(2)
        )
        self._lstms = []
        for depth, cells in enumerate(stack.layers):
            alone = ReferenceStack(StackWeights((cells,), False))
            self._lstms.append(alone.run(*self._lstm_input(depth), alone.zero)[0][1])

    def check(self, backend: KernelBackend) -> Iterator[Check]:
        weights = backend.place(self._weights)
        for results in (self._kernels(backend, weights), self._layers(backend, weights)):
            for name, ours, exact in results:
                yield Check(backend.name, name, compare(ours, exact, backend.precision))

    def _kernels(
        self, backend: KernelBackend, weights: Weights
    ) -> Iterator[tuple[str, Tensor, Tensor]]:
        """Each kernel gets the exact input, so an error is its own."""
        encoder, exact = weights.encoder, self._stages
        given = [backend.place(stage.float()) for stage in exact]
        yield "char_conv", backend.char_conv(encoder.conv)(self._characters.numpy()), exact[0]
        for k, layer in enumerate(encoder.highways):
            yield f"highway {k + 1}", backend.highway(layer)(given[k]), exact[k + 1]
        out = backend.empty(*exact[-1].shape)
        yield "linear", backend.linear(encoder.projection)(given[-2], out), exact[-1]
        for depth, cells in enumerate(weights.stack.layers):
            alone = KernelStack(
                backend, StackLayers([backend.lstm(*cells, of_words=not depth)], False)
            )
            x, sentences = self._lstm_input(depth)
            layers, _ = alone.run(x, sentences, alone.zero)
            yield f"lstm {depth + 1}", layers[1], self._lstms[depth]

    def _layers(
        self, backend: KernelBackend, weights: Weights
    ) -> Iterator[tuple[str, Tensor, Tensor]]:
        """The whole model: from a zero state, then again from the state which that leaves."""
        engine = backend.engine(weights)
        batch = engine.encoder(self._words), self._sentences
        fresh = engine.run_on(*batch, marks=False)
        for depth, exact in enumerate(self._sentences.unmarked(self._fresh)):
            yield f"layer {depth}", fresh[depth], exact
        engine.states.stateful = True
        _, carried = (engine.run_on(*batch, marks=True) for _ in range(2))
        for depth in range(1, len(carried)):
            yield f"layer {depth}, carried", carried[depth], self._carried[depth]

    def _lstm_input(self, depth: int) -> tuple[Tensor, Sentences]:
        """The forward half of the layer below, as the input of both directions."""
        x = self._fresh[depth].chunk(2, dim=1)[0]
        return x, Sentences.in_order(self._sentences.lengths + 2)
