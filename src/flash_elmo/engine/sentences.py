"""A batch with no padding and no repeats."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..characters import ALPHABET, END, MARKS, START, Speller, TokenLists, word_ids


class Sentences(NamedTuple):
    tokens: np.ndarray  # each token's row among the words, the sentences end to end
    lengths: np.ndarray

    @staticmethod
    def in_order(lengths: Iterable[int]) -> "Sentences":
        """Sentences in which each token has a row of its own."""
        counts = np.fromiter(lengths, np.int64)
        return Sentences(np.arange(counts.sum()), counts)

    def marked(self) -> "Sentences":
        """With <S> before each sentence and </S> after it."""
        ends = self.lengths.cumsum()
        places = np.stack([ends - self.lengths, ends], axis=1).ravel()
        marks = np.tile([START, END], len(ends))
        return Sentences(np.insert(self.tokens, places, marks), self.lengths + 2)

    def unmarked(self, layers: Tensor) -> Tensor:
        """The part of `marked()`'s layers that belongs to these sentences' own tokens."""
        marks_before = np.repeat(2 * np.arange(len(self.lengths)) + 1, self.lengths)
        places = np.arange(len(self.tokens)) + marks_before
        return layers.index_select(1, _sent(places, layers.device))

    def mask(self, steps: int, device: torch.device) -> Tensor:
        return _sent(np.arange(steps) < self.lengths[:, None], device)

    def padded(self, values: Tensor, steps: int) -> Tensor:
        """(tokens, size) to (sentences, steps, size), with zeros after each sentence."""
        places = np.flatnonzero(np.arange(steps) < self.lengths[:, None])
        out = values.new_zeros(len(self.lengths) * steps, values.shape[1])
        out.index_copy_(0, _sent(places, values.device), values)
        return out.unflatten(0, (len(self.lengths), steps))


def _sent(array: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for a GPU. Apple's may read the array after it has been freed."""
    return torch.from_numpy(array).to(device, non_blocking=device.type != "mps")


def from_tokens(batch: TokenLists, spell: Speller) -> tuple[np.ndarray, Sentences]:
    """The distinct words' character ids, and the sentences in terms of them."""
    rows: dict[str, int] = defaultdict(count().__next__)
    tokens = list(map(rows.__getitem__, chain.from_iterable(batch)))
    lengths = np.array([len(sentence) for sentence in batch], np.int64)
    return spell([*MARKS, *rows]), Sentences(np.array(tokens, np.int64) + len(MARKS), lengths)


def from_ids(inputs: Tensor, max_characters: int) -> tuple[np.ndarray, Sentences]:
    """The same, from the output of `batch_to_ids`."""
    require_ids(inputs, "inputs")
    if inputs.dim() != 3:
        raise ValueError(
            f"inputs must be (sentences, tokens, characters), not {tuple(inputs.shape)}."
        )
    if inputs.shape[2] != max_characters:
        raise ValueError(
            f"inputs has {inputs.shape[2]} characters per token, but this model takes "
            f"{max_characters}. Use batch_to_ids(batch, max_characters={max_characters})."
        )
    ids = inputs.numpy(force=True)
    mask = np.asarray(ids.any(axis=2))
    present = ids[mask]
    if (outside := (present < 0) | (present >= ALPHABET)).any():
        raise ValueError(
            f"inputs holds the id {present[outside][0]}, "
            f"but character ids run from 0 to {ALPHABET - 1}."
        )
    spelled = np.concatenate([word_ids(list(MARKS), max_characters), present], dtype=np.int32)
    rows: dict[bytes, int] = {}
    tokens = np.array([rows.setdefault(key, len(rows)) for key in row_keys(spelled)], np.int64)
    words = np.frombuffer(bytearray().join(rows), np.int32).reshape(-1, max_characters)
    return words, Sentences(tokens[len(MARKS) :], lengths_of(mask, "inputs"))


def row_keys(rows: np.ndarray) -> list[bytes]:
    rows = np.ascontiguousarray(rows)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()


def require_ids(ids: object, name: str) -> None:
    if not isinstance(ids, Tensor):
        raise TypeError(
            f"{name} must be a tensor of ids, not {type(ids).__name__}. See batch_to_ids."
        )
    if ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool:
        raise TypeError(f"{name} must hold whole numbers, not {ids.dtype}.")


def lengths_of(mask: np.ndarray, name: str) -> np.ndarray:
    gaps = (mask[:, 1:] > mask[:, :-1]).any(axis=1)
    if gaps.any():
        raise ValueError(
            f"Sentence {gaps.argmax()} of {name} has padding before a token. "
            "Padding belongs at the end."
        )
    return mask.sum(axis=1, dtype=np.int64)
