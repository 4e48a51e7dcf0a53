"""Converts between the modules' padded tensors and the engine's `Sentences`."""

import numpy as np
import torch
from torch import Tensor

from ..arrays import sent
from ..characters import ALPHABET, MARKS, word_ids
from ..engine.sentences import Sentences, row_keys


def mask_of(sentences: Sentences, steps: int, device: torch.device) -> Tensor:
    return sent(np.arange(steps) < sentences.lengths[:, None], device)


def padded(sentences: Sentences, values: Tensor, steps: int) -> Tensor:
    """(tokens, size) to (sentences, steps, size), with zeros after each sentence."""
    places = np.flatnonzero(np.arange(steps) < sentences.lengths[:, None])
    out = values.new_zeros(len(sentences.lengths) * steps, values.shape[1])
    out.index_copy_(0, sent(places, values.device), values)
    return out.unflatten(0, (len(sentences.lengths), steps))


def from_ids(inputs: Tensor, max_characters: int) -> tuple[np.ndarray, Sentences]:
    """The distinct words' ids and the sentences, from the output of `batch_to_ids`."""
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
    require_in_alphabet(present, "inputs")
    spelled = np.concatenate([word_ids(list(MARKS), max_characters), present], dtype=np.int32)
    rows: dict[bytes, int] = {}
    tokens = np.array([rows.setdefault(key, len(rows)) for key in row_keys(spelled)], np.int64)
    words = np.frombuffer(bytearray().join(rows), np.int32).reshape(-1, max_characters)
    return words, Sentences(tokens[len(MARKS) :], lengths_of(mask, "inputs"))


def require_ids(ids: object, name: str) -> None:
    if not isinstance(ids, Tensor):
        raise TypeError(
            f"{name} must be a tensor of ids, not {type(ids).__name__}. See batch_to_ids."
        )
    if ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool:
        raise TypeError(f"{name} must hold whole numbers, not {ids.dtype}.")


def require_in_alphabet(ids: np.ndarray, name: str, alphabet: int = ALPHABET) -> None:
    if (outside := (ids < 0) | (ids >= alphabet)).any():
        raise ValueError(
            f"{name} holds the id {ids[outside][0]}, "
            f"but character ids run from 0 to {alphabet - 1}."
        )


def lengths_of(mask: np.ndarray, name: str) -> np.ndarray:
    """Each row's number of tokens. `name` is the argument that the mask comes from."""
    gaps = (mask[:, 1:] > mask[:, :-1]).any(axis=1)
    if gaps.any():
        raise ValueError(
            f"Sentence {gaps.argmax()} of {name} has padding before a token. "
            "Padding belongs at the end."
        )
    return mask.sum(axis=1, dtype=np.int64)
