"""The steps that one direction must take through some sentences.

From one start, sentences that begin alike have the same states until they part. So the steps form
a prefix tree, whose unbranched stretches are the segments. A position is a token's place among the
sentences end to end.
"""

from typing import NamedTuple

import numpy as np

from .sentences import Sentences, runs


class Segments(NamedTuple):
    """Each of the first four arrays has an entry for each segment."""

    first: np.ndarray  # the position that it reads first
    length: np.ndarray
    parent: np.ndarray  # the segment from whose end it goes on, or -1
    height: np.ndarray  # the steps from its start to the end of its longest sentence
    # For each position, the one whose step gives its outputs. None if no step is shared.
    served_by: np.ndarray | None


def one_for_each(lengths: np.ndarray, backward: bool) -> Segments:
    """One segment for each sentence."""
    first = lengths.cumsum() - (1 if backward else lengths)
    return Segments(first, lengths, np.full(len(lengths), -1), lengths, None)


def prefix_tree(sentences: Sentences, backward: bool) -> Segments:
    tokens, lengths = sentences
    if not backward:
        return _forward_tree(tokens, lengths)
    first, length, parent, height, served_by = _forward_tree(tokens[::-1], lengths[::-1])
    last = len(tokens) - 1
    served_by = None if served_by is None else last - served_by[::-1]
    return Segments(last - first, length, parent, height, served_by)


def _forward_tree(tokens: np.ndarray, lengths: np.ndarray) -> Segments:
    sentence, step = runs(lengths)
    served_by = _served_by(tokens, lengths)
    positions = np.arange(len(tokens))
    # The step after which each one comes, or -1 at the start of a sentence.
    previous = np.where(step > 0, served_by[positions - 1], -1)
    (taken,) = (served_by == positions).nonzero()
    branches_off = (previous[taken] != taken - 1) | (step[taken] == 0)
    is_fork = np.zeros(len(tokens) + 1, bool)  # The last entry stands for -1.
    is_fork[previous[taken[branches_off]]] = True
    (starts,) = is_fork[previous[taken]].nonzero()
    first, length = taken[starts], np.concatenate([starts[1:], [len(taken)]]) - starts
    parent = first.searchsorted(previous[first], side="right") - 1
    longest = np.zeros(len(tokens), np.int64)
    np.maximum.at(longest, served_by, lengths[sentence])
    return Segments(first, length, parent, longest[first] - step[first], served_by)


def _served_by(tokens: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each position, that of the same step in the first sentence that begins in the same way.

    Once the sentences are sorted, each has the most in common with the one before it.
    """
    firsts, spelled = lengths.cumsum() - lengths, tokens.astype(np.int32).tobytes()
    bounds = zip((4 * firsts).tolist(), (4 * (firsts + lengths)).tolist(), strict=True)
    keys = [spelled[start:end] for start, end in bounds]
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    earlier, later = firsts[order[:-1]], firsts[order[1:]]
    common = np.minimum(lengths[order[:-1]], lengths[order[1:]])
    pair, step = runs(common)
    differs = tokens[earlier[pair] + step] != tokens[later[pair] + step]
    np.minimum.at(common, pair[differs], step[differs])
    pair, step = runs(common)
    shared, served_by = later[pair] + step, np.arange(len(tokens))
    served_by[shared] = earlier[pair] + step
    # Follow each chain of sentences back to its first, twice as far in each round.
    while ((further := served_by[served_by[shared]]) != served_by[shared]).any():
        served_by[shared] = further
    return served_by
