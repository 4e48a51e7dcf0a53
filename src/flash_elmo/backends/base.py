"""What every backend provides, and what those with kernels have in common."""

import math
from abc import ABC, abstractmethod
from typing import TypeVar

import numpy as np

from .. import threads
from ..arrays import Array, Device, sent, take
from ..batches import CARRIED_ROWS
from ..characters import speller
from ..engine import Engine
from ..engine.callers import Callers
from ..engine.encoder import Encoder, KernelEncoder
from ..engine.kernel_stack import KernelStack
from ..engine.layers import CharConv, EncoderLayers, Highway, Linear, Lstm, StackLayers
from ..engine.stack import Stack
from ..engine.states import States
from ..engine.uploads import Upload
from ..weights import (
    CharConvWeights,
    EncoderWeights,
    HighwayWeights,
    LinearWeights,
    LstmWeights,
    StackWeights,
    Weights,
)

T = TypeVar("T")

# The share of the word cache that holds word vectors. The rest holds their input products. A
# vector saves as much work as its products, in a sixtieth of the space.
_FRACTION_FOR_VECTORS = 1 / 8


class CannotCompile(RuntimeError):
    """A kernel that is compiled at its first use could not be built or started on this device."""


class Backend(ABC):
    """One way to run the model, at one precision, on one device."""

    kind: str  # as a user chooses it: "cpu", "triton" or "reference"
    name: str  # unique among backends, such as "cpu/avx2/fp32"
    precision: str
    device: Device
    max_rows = CARRIED_ROWS  # sentences stepped together
    # Whether short windows are cheap. If so, sentences share the steps of a common beginning, and
    # other threads' calls join between two windows.
    shares_steps = False

    @abstractmethod
    def encoder(
        self, weights: EncoderWeights, cache_mb: float = 0, needs_grad: bool = False
    ) -> Encoder:
        """With `needs_grad`, it reads the weights anew at each call, and gives them gradients."""

    @abstractmethod
    def stack(self, weights: StackWeights, cache_mb: float = 0, needs_grad: bool = False) -> Stack:
        """As `encoder`. `cache_mb` is for the two together, and each takes its own share."""

    def engine(
        self,
        weights: Weights,
        stateful: bool = False,
        cache_mb: float = 0,
        needs_grad: bool = False,
    ) -> Engine:
        encoder = self.encoder(weights.encoder, cache_mb, needs_grad)
        stack = self.stack(weights.stack, cache_mb, needs_grad)
        return Engine(speller(weights.encoder), encoder, stack, States(stateful))

    def describe(self) -> dict[str, object]:
        """Its part of `Model.info`."""
        target, reason = self.chosen_target()
        return {
            "device": str(self.device),
            "backend": self.kind,
            "target": target,
            "target_reason": reason,
            "precision": self.precision,
            "threads": threads.count() if str(self.device) == "cpu" else 0,
        }

    @abstractmethod
    def chosen_target(self) -> tuple[str, str]:
        """What its code was compiled for, and why."""

    def place(self, weights: T) -> T:
        """Arrays or tensors, in any nested tuples, as this backend's own kind on its device."""
        from ..tensors import as_tensors

        return as_tensors(weights, self.device)

    def threads(self) -> int:
        """Among how many of the CPU's threads our own kernels would divide their work now."""
        return 0

    def empty(self, *shape: int) -> Array:
        import torch

        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def zero_sums(self, *shape: int) -> Array:
        """Zeros in float64, for `add_rows`."""
        import torch

        # Apple's GPUs have no float64, so their sums are made on the host.
        device = "cpu" if torch.device(self.device).type == "mps" else self.device
        return torch.zeros(shape, dtype=torch.float64, device=device)

    def add_rows(self, to: Array, to_rows: np.ndarray, source: Array, rows: np.ndarray) -> None:
        """`to[to_rows] += source[rows]`, for two matrices, where `to_rows` may repeat."""
        values = take(source.to(to.device), rows, axis=0)
        to.index_add_(0, sent(to_rows, to.device), values.double())

    def to_host(self, x: Array) -> np.ndarray:
        """The result may be overwritten by this thread's next call."""
        return x.numpy(force=True)

    def copy_parts(
        self, layers: np.ndarray, firsts: list[int], lengths: list[int]
    ) -> list[np.ndarray]:
        """Each run of tokens of (layers, tokens, width) in float32, in an array of its own."""
        parts = zip(firsts, lengths, strict=True)
        return [np.array(layers[:, at : at + n], np.float32, order="C") for at, n in parts]


class KernelBackend(Backend):
    """A backend that packs each layer's weights for its kernels, and returns a layer to call.

    It works on torch's tensors, unless it overrides the methods that allocate and copy.
    """

    max_words: int  # encoded at once
    max_tokens: int  # whose input products are held at once
    caches_words: bool  # whether looking a word up is cheaper than computing it
    upload: Upload | None = None  # sends several arrays of indices to a GPU in one copy

    @abstractmethod
    def char_conv(self, conv: CharConvWeights) -> CharConv: ...

    @abstractmethod
    def highway(self, layer: HighwayWeights) -> Highway: ...

    @abstractmethod
    def linear(self, layer: LinearWeights) -> Linear: ...

    @abstractmethod
    def lstm(self, *cells: LstmWeights, of_words: bool = False) -> Lstm:
        """One cell for each direction. Only the CPU's kernels take a single direction.

        `of_words` says that the inputs are word vectors, so that their products will be reused.
        """

    def pack_encoder(self, weights: EncoderWeights) -> EncoderLayers:
        return EncoderLayers(
            self.char_conv(weights.conv),
            [self.highway(layer) for layer in weights.highways],
            self.linear(weights.projection),
            weights.max_characters,
            weights.lexicon,
            self.place(weights.word_embedding),
        )

    def pack_stack(self, weights: StackWeights) -> StackLayers:
        lstms = [self.lstm(*cells, of_words=i == 0) for i, cells in enumerate(weights.layers)]
        return StackLayers(lstms, weights.skip_connections)

    def encoder(
        self, weights: EncoderWeights, cache_mb: float = 0, needs_grad: bool = False
    ) -> Encoder:
        return self._encoder_on(self.pack_encoder(weights), cache_mb)

    def stack(self, weights: StackWeights, cache_mb: float = 0, needs_grad: bool = False) -> Stack:
        return self._stack_on(self.pack_stack(weights), cache_mb)

    def engine_on(
        self, encoder: EncoderLayers, stack: StackLayers, stateful: bool, cache_mb: float
    ) -> Engine:
        """An engine on layers that are packed already, which several threads can share."""
        parts = self._encoder_on(encoder, cache_mb), self._stack_on(stack, cache_mb)
        # On a GPU each thread may have its own stream, so their calls do not join.
        callers = Callers(*parts) if self.shares_steps else None
        return Engine(speller(encoder), *parts, States(stateful), callers)

    def engine(
        self,
        weights: Weights,
        stateful: bool = False,
        cache_mb: float = 0,
        needs_grad: bool = False,
    ) -> Engine:
        if needs_grad:
            return super().engine(weights, stateful, cache_mb, needs_grad)
        layers = self.pack_encoder(weights.encoder), self.pack_stack(weights.stack)
        return self.engine_on(*layers, stateful, cache_mb)

    def max_work(self) -> float:
        """The multiply-adds in a window, which a new caller must wait for."""
        return math.inf

    def copy_rows(self, to: Array, to_rows: np.ndarray, source: Array, rows: np.ndarray) -> None:
        """`to[to_rows] = source[rows]`, for two matrices."""
        to.index_copy_(0, sent(to_rows, to.device), take(source, rows, axis=0))

    def _encoder_on(self, layers: EncoderLayers, cache_mb: float) -> KernelEncoder:
        return KernelEncoder(self, layers, cache_mb * 1e6 * _FRACTION_FOR_VECTORS)

    def _stack_on(self, layers: StackLayers, cache_mb: float) -> KernelStack:
        return KernelStack(self, layers, cache_mb * 1e6 * (1 - _FRACTION_FOR_VECTORS))
