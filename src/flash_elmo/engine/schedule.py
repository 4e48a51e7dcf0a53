"""Cuts one direction's segments into windows, and puts each window's tokens in step order.

That is the order of torch's `PackedSequence`, in which padding costs nothing.
"""

from typing import NamedTuple

import numpy as np

from .segments import Segments
from .sentences import runs

# A step of few rows waits for its weights, and takes about as long as this many more rows would.
_STEP_COST = 8
# With fewer rows than this, a window ends as soon as that would let more rows start.
_ENOUGH_ROWS = 64


class Limits(NamedTuple):
    """Of a window."""

    rows: int
    tokens: int


class Rows(NamedTuple):
    """The parts of segments that each run in one window, in the order of their windows."""

    window: np.ndarray
    first: np.ndarray  # the position that the row reads first
    length: np.ndarray
    read_slot: np.ndarray
    write_slot: np.ndarray


class PackedRows(NamedTuple):
    """One direction's part of a window."""

    positions: np.ndarray  # of its tokens, listed row by row
    places: np.ndarray  # where each of those comes in step order
    batch_sizes: np.ndarray  # how many rows are still running at each step
    slots: np.ndarray | None  # as in `Steps`


def schedule(segments: Segments, limits: Limits, backward: bool) -> Rows:
    """Slot i is sentence i's if no step is shared, and otherwise slot 0 is the common start.

    No row writes to a slot that another row of its window reads.
    """
    first, length, parent, _, served_by = segments
    is_parent = np.zeros(len(first) + 1, bool)  # The last entry stands for -1.
    is_parent[parent] = True
    window, segment, lane, left, steps = _fill_lanes(segments, is_parent, limits)
    done = length[segment] - left
    if served_by is None:
        read_slot = write_slot = segment
    else:
        # A parent's last state waits for its children in a slot of its own. Any other segment
        # needs its state only while it runs, so it uses the slot of its lane.
        own_slot = is_parent.cumsum()
        write_slot = np.where(is_parent[segment], own_slot[segment], own_slot[-1] + lane)
        start_slot = np.where(parent < 0, 0, own_slot[parent])
        read_slot = np.where(done > 0, write_slot, start_slot[segment])
    return Rows(
        window, first[segment] + (-done if backward else done), steps, read_slot, write_slot
    )


def _fill_lanes(segments: Segments, is_parent: np.ndarray, limits: Limits) -> np.ndarray:
    """Each row's window, segment and lane, the steps that its segment has left, and its own.

    A segment takes a free lane once its parent has ended, and keeps it to its own end. Those of the
    longest sentences go first, so that few rows are left at the end.
    """
    left, has_ended = segments.length.copy(), np.zeros(len(is_parent), bool)
    has_ended[-1] = True
    waiting = (-segments.height).argsort(kind="stable")
    waiting = waiting[left[waiting] > 0]
    lanes = np.full(min(limits.rows, len(waiting)), -1)
    found = [np.zeros((5, 0), np.int64)]
    while True:
        if len(waiting):
            (free,) = (lanes < 0).nonzero()
            ready = has_ended[segments.parent[waiting]].nonzero()[0][: len(free)]
            is_left = np.ones(len(waiting), bool)
            is_left[ready] = False
            lanes[free[: len(ready)]], waiting = waiting[ready], waiting[is_left]
        (busy,) = (lanes >= 0).nonzero()
        if not len(busy):
            return np.concatenate(found, axis=1)
        running = lanes[busy]
        remaining, most = left[running], max(1, limits.tokens // (len(busy) + _STEP_COST))
        if len(busy) < min(_ENOUGH_ROWS, limits.rows):
            most = remaining[is_parent[running]].min(initial=most)
        steps, ends = np.minimum(remaining, most), remaining <= most
        window = np.full(len(busy), len(found) - 1)
        found.append(np.array([window, running, busy, remaining, steps]))
        left[running], has_ended[running], lanes[busy[ends]] = remaining - steps, ends, -1


def pack_rows(rows: Rows, windows: int, backward: bool) -> list[PackedRows]:
    """Every window's tokens in step order, where the longest rows come first in each step."""
    window, first, length, read_slot, write_slot = rows
    row_bounds = window.searchsorted(np.arange(windows + 1))
    longest_first = np.lexsort((-length, window))
    rank = np.empty_like(window)  # of each row in its window
    rank[longest_first] = np.arange(len(window)) - row_bounds[window]
    step_counts = np.zeros(windows + 1, np.int64)
    np.maximum.at(step_counts, window + 1, length)
    step_bounds, (row, step) = step_counts.cumsum(), runs(length)
    positions = first[row] - step if backward else first[row] + step
    step += step_bounds[window][row]  # It now counts through all the windows.
    batch_sizes = np.bincount(step)
    tokens_before = np.concatenate([[0], batch_sizes.cumsum()])
    token_bounds = tokens_before[step_bounds]
    places = tokens_before[step] + (rank - token_bounds[window])[row]
    slots = np.array([read_slot, write_slot])[:, longest_first]
    is_in_place = bool((slots == rank[longest_first]).all())
    tokens, steps, own = (_slices(x) for x in (token_bounds, step_bounds, row_bounds))
    return [
        PackedRows(
            positions[a], places[a], batch_sizes[b], None if is_in_place else slots[:, c].copy()
        )
        for a, b, c in zip(tokens, steps, own, strict=True)
    ]


def pack_sentences(ends: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The batch sizes of whole sentences, longest first, and the positions that are read.

    Those are (2, tokens): the forward direction's and the backward one's, in step order.
    """
    batch_sizes = (-lengths).searchsorted(-np.arange(lengths.max(initial=0))).astype(np.int64)
    step, row = runs(batch_sizes)
    return batch_sizes, np.stack([(ends - lengths)[row] + step, ends[row] - 1 - step])


def _slices(bounds: np.ndarray) -> list[slice]:
    ends = bounds.tolist()
    return list(map(slice, ends, ends[1:]))
