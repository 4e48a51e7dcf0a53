"""A batch that calls can join and leave between any two windows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..backends.base import Backend
from ..reference import State
from . import schedule, walk
from .sentences import Sentences, row_keys
from .stack import by_direction, by_row

# A step of few rows waits for its weights, and takes about as long as this many more rows would.
_STEP_COST = 8
# With fewer rows than this, a window ends as soon as that would let more rows start.
_ENOUGH_ROWS = 64
# Beside other calls, one call gets at most these rows, and a window has at most these steps. The
# arithmetic then stays busy, and a short call is soon let in and soon answered.
_POLITE_ROWS, _POLITE_STEPS = 32, 4


class Call:
    """Sentences on their way through the layers. Going backward, places count from the end."""

    def __init__(self, vectors: Tensor, sentences: Sentences, out: Tensor) -> None:
        self.vectors, self.out = vectors, out  # (layers, tokens, 2, width)
        self.words = sentences.tokens, sentences.tokens[::-1]
        # The row of a layer of `out` that each direction fills at each place.
        rows = np.arange(2 * len(sentences.tokens), dtype=np.int64)
        self.targets = rows[::2], rows[::-2]
        self.walks: list[walk.Walk] = []
        self.repeats: list[tuple[np.ndarray, np.ndarray]] = []  # rows, and those that they equal

    @property
    def done(self) -> bool:
        return not any(self.walks)

    @cached_property
    def keys(self) -> list[bytes]:
        """Of its words, for the cache of input products."""
        return row_keys(self.vectors.numpy())


Words = list[tuple[Call, np.ndarray]]  # a lane's tokens, as rows of their calls' vectors
RunWindow = Callable[[list[schedule.Lane], list[Words], Tensor, Tensor], list[Tensor]]


class RunningBatch:
    def __init__(self, backend: Backend, zero: State, max_tokens: int, run: RunWindow) -> None:
        self.calls: list[Call] = []
        self._backend, self._max_tokens, self._run = backend, max_tokens, run
        self._slots = walk.Slots(), walk.Slots()
        self._shapes = [(len(part), part.shape[2] // 2) for part in zero]
        self._table: list[Tensor] = []  # h and c, each (layers, 2, slots, size)

    def add(self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool) -> Call:
        """A state of one row is every sentence's start. Only the first call can keep its state."""
        backend, (tokens, lengths) = self._backend, sentences
        depth, width = self._shapes[0]
        call = Call(vectors, sentences, backend.empty(1 + depth, len(tokens), 2, width))
        both = np.arange(2 * len(tokens), dtype=np.int64)
        backend.copy_rows(call.out.view(-1, width), both, vectors, tokens.repeat(2))
        rows = len(lengths) if keep_state else state[0].shape[1]
        if not (len(tokens) or keep_state):
            return call
        firsts = [slots.take(rows) for slots in self._slots]
        self._make_room()
        for table, part in zip(self._table, map(by_direction, state), strict=True):
            for d, first in enumerate(firsts):
                table[:, d, first : first + rows] = part[:, d]
        for d, own in enumerate((lengths, lengths[::-1])):
            if rows == 1 < len(own) and backend.shares_steps:
                roots, stand_ins = walk.tree(call.words[d], own)
                (repeated,) = (stand_ins != np.arange(len(tokens))).nonzero()
                call.repeats.append(
                    (call.targets[d][repeated], call.targets[d][stand_ins[repeated]])
                )
            else:
                roots = walk.separate(own)[:: -1 if d else 1]
            for i, root in enumerate(roots):
                root.slot = firsts[d] + (i if rows > 1 else 0)
            call.walks.append(walk.Walk(roots, self._slots[d]))
        self.calls += [] if call.done else [call]
        return call

    def remove(self, call: Call) -> None:
        for each in call.walks:
            each.abandon()
        self.calls = [other for other in self.calls if other is not call]

    def state(self, rows: int) -> State:
        """That of the first call's sentences."""
        h, c = (by_row(table[:, :, :rows]) for table in self._table)
        return h, c

    def advance(self) -> None:
        """Run one window."""
        calls = self.calls[: self._backend.max_rows]
        rows, steps = self._choose(calls)
        lanes, words, spans = [], [], []
        for d in range(2):
            pieces = [
                call.walks[d].advance(own, steps) for call, own in zip(calls, rows[d], strict=True)
            ]
            lanes.append(schedule.lane([piece for own in pieces for piece in own]))
            spans.append(_spans([sum(piece[1] for piece in own) for own in pieces]))
            places = [lanes[d].places[span] for span in spans[d]]
            words.append(
                [(call, call.words[d][at]) for call, at in zip(calls, places, strict=True)]
            )
        self._make_room()
        outputs = self._run(lanes, words, *self._table)
        sources = [lane.order.argsort() + d * outputs[0].shape[1] for d, lane in enumerate(lanes)]
        outputs = [output.flatten(0, 1) for output in outputs]
        for call, *span in zip(calls, *spans, strict=True):
            to = np.concatenate([call.targets[d][lanes[d].places[span[d]]] for d in range(2)])
            self._deliver(
                call, to, outputs, np.concatenate([sources[d][span[d]] for d in range(2)])
            )
        self.calls = [call for call in self.calls if not call.done]

    def _choose(self, calls: list[Call]) -> tuple[list[list[list[walk.Stretch]]], int]:
        """Each direction's rows for each call, and the most steps that they take."""
        quota = self._backend.max_rows
        if len(calls) > 1:
            quota = min(quota // len(calls), _POLITE_ROWS)
        rows = [[call.walks[d].rows(quota) for call in calls] for d in range(2)]
        counts = [sum(map(len, own)) for own in rows]
        steps = max(1, self._max_tokens // (max(counts) + _STEP_COST))
        if len(calls) > 1:
            steps = min(steps, _POLITE_STEPS)
        for count, side in zip(counts, rows, strict=True):
            if count < min(_ENOUGH_ROWS, self._backend.max_rows):
                steps = min([steps, *(row.left for own in side for row in own if row.children)])
        return rows, steps

    def _deliver(self, call: Call, to: np.ndarray, outputs: list[Tensor], rows: np.ndarray) -> None:
        for each in call.walks:
            each.retire()
        repeats = call.repeats if call.done else []
        for layer, output in zip(call.out.flatten(1, 2).unbind()[1:], outputs, strict=True):
            self._backend.copy_rows(layer, to, output, rows)
            for repeated, originals in repeats:
                self._backend.copy_rows(layer, repeated, layer, originals)

    def _make_room(self) -> None:
        wanted = max(slots.count for slots in self._slots)
        old, held = self._table, self._table[0].shape[2] if self._table else -1
        if wanted > held:
            with torch.inference_mode(False):  # another thread may go on with these
                room = max(wanted, 2 * held)
                self._table = [self._backend.empty(n, 2, room, size) for n, size in self._shapes]
            for new, part in zip(self._table, old, strict=False):
                new[:, :, :held] = part


def _spans(counts: list[int]) -> list[slice]:
    spans, start = [], 0
    for count in counts:
        spans.append(slice(start, start := start + count))
    return spans
