"""A model's weights, as the equations use them: every matrix multiplies on the right.

A checkpoint gives float32 NumPy arrays, and a torch module its tensors.
Pickles of `load()`'s models hold these tuples, so a new field goes last and has a default.
"""

import hashlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .arrays import Array, Device, device_of, is_array, to_numpy

T = TypeVar("T")


class LinearWeights(NamedTuple):
    weight: Array  # (inputs, outputs), or (span, character size, count) for a filter
    bias: Array


class CharConvWeights(NamedTuple):
    embedding: Array  # (alphabet, character size)
    filters: tuple[LinearWeights, ...]
    activation: str

    def sizes(self) -> tuple[list[int], list[int]]:
        """Each filter's span, and each one's count."""
        return [len(weight) for weight, _ in self.filters], [len(bias) for _, bias in self.filters]


class HighwayWeights(NamedTuple):
    transform: Array
    transform_bias: Array
    carry: Array
    carry_bias: Array


class LstmWeights(NamedTuple):
    """Gates are ordered i, f, g, o, and the forget gate's +1 is already in the bias."""

    input: Array  # (inputs, 4 * cells)
    recurrent: Array  # (width, 4 * cells)
    bias: Array
    projection: Array  # (cells, width), or (cells, 0) for none. ELMo's layers always have one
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
    word_embedding: Array | None = None  # with one, a word's own id follows its characters' ids


class StackWeights(NamedTuple):
    layers: tuple[tuple[LstmWeights, ...], ...]  # each forward, then backward
    skip_connections: bool


class Weights(NamedTuple):
    encoder: EncoderWeights
    stack: StackWeights

    def device(self) -> Device:
        return device_of(self.encoder.projection.bias)

    def sizes(self) -> dict[str, Any]:
        """Its shape besides `output_shape`, in plain values."""
        conv, highways = self.encoder.conv, self.encoder.highways
        return {
            "cells": len(self.stack.layers[0][0].projection),
            "highways": len(highways),
            "filters": [list(pair) for pair in zip(*conv.sizes(), strict=True)],
            "character_size": conv.embedding.shape[1],
            "max_characters": self.encoder.max_characters,
        }

    def output_shape(self) -> tuple[int, int]:
        """How many layers the model gives, and how wide each is."""
        return 1 + len(self.stack.layers), 2 * len(self.encoder.projection.bias)


def clips_of(cells: Iterable[LstmWeights]) -> list[float]:
    return [clip for cell in cells for clip in (cell.cell_clip, cell.proj_clip)]


def map_tensors(function: Callable[[Array], Array], weights: T) -> T:
    """The same nested tuples, with `function` applied to each tensor."""
    result: Any = weights
    if is_array(weights):
        result = function(weights)
    elif isinstance(weights, tuple):
        result = getattr(weights, "_make", tuple)(map_tensors(function, item) for item in weights)
    return result


def tensors_of(weights: Any) -> list[Array]:
    """The tensors in nested tuples, in order."""
    if isinstance(weights, tuple):
        return [tensor for item in weights for tensor in tensors_of(item)]
    return [weights] if is_array(weights) else []


def with_tensors(weights: T, tensors: Iterable[Array]) -> T:
    """The same nested tuples, holding these tensors in place of their own."""
    remaining = iter(tensors)
    return map_tensors(lambda _: next(remaining), weights)


def digest(weights: Weights) -> str:
    """The same for the same model, wherever its files are and however they are packed."""
    total = hashlib.sha256()

    def add(item: Any) -> None:
        if isinstance(item, tuple):
            for inner in item:
                add(inner)
        elif is_array(item):
            total.update(repr(tuple(item.shape)).encode())
            total.update(np.ascontiguousarray(to_numpy(item)).data)
        elif item is not None:  # so that a new optional field leaves older models' digests alone
            total.update(repr(item).encode())

    add(weights)
    return total.hexdigest()
