"""A model's weights, as the equations use them: every matrix multiplies on the right.

Pickles of `load()`'s models hold these tuples, so a new field goes last and has a default.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

T = TypeVar("T")


class LinearWeights(NamedTuple):
    weight: Tensor  # (inputs, outputs), or (span, character size, count) for a filter
    bias: Tensor


class CharConvWeights(NamedTuple):
    embedding: Tensor  # (alphabet, character size)
    filters: tuple[LinearWeights, ...]
    activation: str

    def sizes(self) -> tuple[list[int], list[int]]:
        """Each filter's span, and each one's count."""
        return [len(weight) for weight, _ in self.filters], [len(bias) for _, bias in self.filters]


class HighwayWeights(NamedTuple):
    transform: Tensor
    transform_bias: Tensor
    carry: Tensor
    carry_bias: Tensor


class LstmWeights(NamedTuple):
    """Gates are ordered i, f, g, o, and the forget gate's +1 is already in the bias."""

    input: Tensor  # (inputs, 4 * cells)
    recurrent: Tensor  # (width, 4 * cells)
    bias: Tensor
    projection: Tensor  # (cells, width), or (cells, 0) for none. ELMo's layers always have one
    cell_clip: float  # infinite for none
    proj_clip: float


class Lexicon(NamedTuple):
    """The ids of an ELMoForManyLangs model, which reads Unicode characters and whole words."""

    characters: dict[str, int]
    words: dict[str, int]


class EncoderWeights(NamedTuple):
    conv: CharConvWeights
    highways: tuple[HighwayWeights, ...]
    projection: LinearWeights
    max_characters: int
    lexicon: Lexicon | None = None  # without one, the characters are UTF-8 bytes
    word_embedding: Tensor | None = None  # with one, a word's own id follows its characters' ids


class StackWeights(NamedTuple):
    layers: tuple[tuple[LstmWeights, LstmWeights], ...]  # each forward, then backward
    skip_connections: bool


class Weights(NamedTuple):
    encoder: EncoderWeights
    stack: StackWeights

    def for_layers(self, wanted: str) -> "Weights":
        """Without the LSTMs above the highest layer that this value of `--layers` needs."""
        top = int(wanted) if wanted.isdecimal() else None
        return self._replace(stack=self.stack._replace(layers=self.stack.layers[:top]))

    def output_shape(self) -> tuple[int, int]:
        """How many layers the model gives, and how wide each is."""
        return 1 + len(self.stack.layers), 2 * len(self.encoder.projection.bias)


def clips_of(cells: Iterable[LstmWeights]) -> list[float]:
    return [clip for cell in cells for clip in (cell.cell_clip, cell.proj_clip)]


def map_tensors(function: Callable[[Tensor], Tensor], weights: T) -> T:
    """The same nested tuples, with `function` applied to each tensor."""
    result: Any = weights
    if isinstance(weights, Tensor):
        result = function(weights)
    elif isinstance(weights, tuple):
        result = getattr(weights, "_make", tuple)(map_tensors(function, item) for item in weights)
    return result


def tensors_of(weights: Any) -> list[Tensor]:
    """The tensors in nested tuples, in order."""
    if isinstance(weights, tuple):
        return [tensor for item in weights for tensor in tensors_of(item)]
    return [weights] if isinstance(weights, Tensor) else []


def with_tensors(weights: T, tensors: Iterable[Tensor]) -> T:
    """The same nested tuples, holding these tensors in place of their own."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), weights)


def digest(weights: Weights) -> str:
    """The same for the same model, wherever its files are and however they are packed."""
    total = hashlib.sha256()

    def add(item: object) -> None:
        if isinstance(item, tuple):
            for inner in item:
                add(inner)
        elif isinstance(item, Tensor):
            total.update(repr(tuple(item.shape)).encode())
            total.update(item.contiguous().numpy(force=True).data)
        elif item is not None:  # so that a new optional field leaves older models' digests alone
            total.update(repr(item).encode())

    add(weights)
    return total.hexdigest()


@torch.inference_mode(False)  # or it would have no version, to show that it has been edited
def parameter(value: Tensor, requires_grad: bool) -> nn.Parameter:
    return nn.Parameter(value.clone(memory_format=torch.contiguous_format), requires_grad)


def as_parameters(weights: T, device: torch.device) -> T:
    """A copy to train."""
    return map_tensors(lambda tensor: parameter(tensor.to(device), True), weights)


def need_derivatives(tensors: Iterable[Tensor]) -> bool:
    """Whether autograd follows any of these now, backwards or in forward mode."""
    backwards = torch.is_grad_enabled()
    return any(
        (backwards and x.requires_grad) or unpack_dual(x).tangent is not None for x in tensors
    )
