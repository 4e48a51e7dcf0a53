"""A batch that requests can join and leave between any two windows."""

from collections.abc import Callable
from itertools import accumulate, chain
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np

from ..arrays import Array, State
from .plan import Window
from .request import Request
from .schedule import Rows, pack_rows
from .stack import by_direction, by_row

if TYPE_CHECKING:
    from ..backends.base import KernelBackend

# Beside other requests, one gets at most these rows, and a window has at most these steps. The
# arithmetic then stays busy, and a short request is soon let in and soon answered.
_SHARED_ROWS, _SHARED_STEPS = 32, 4

# From a window, its requests, h and c to each layer's outputs in step order, (2 * tokens, width).
RunWindow = Callable[[Window, list[Request], Array, Array], list[Array]]


class RunningBatch:
    def __init__(self, backend: "KernelBackend", zero: State, run: RunWindow) -> None:
        self.requests: list[Request] = []  # The next to be served come first.
        self._backend, self._zero, self._run = backend, zero, run
        self._states: list[Array] = []  # h and c, each (layers, 2, slots, size)

    def add(self, request: Request) -> None:
        plan = request.plan
        first = request.first_slot = self._free_slots(plan.slots)
        starts = slice(first, first + (1 if plan.shares_steps else plan.slots))
        for table, part in zip(self._states, request.start, strict=True):
            table[: request.depth, :, starts] = by_direction(part)
        request.begin()
        if not request.done:
            self.requests.insert(0, request)

    def state_of(self, request: Request) -> State:
        """The final one, if it shared no steps and no request has been added since it ended."""
        own = slice(request.first_slot, request.first_slot + request.plan.slots)
        h, c = (by_row(table[: request.depth, :, own]) for table in self._states)
        return h, c

    def advance(self) -> None:
        """Run one window. If not every request has a row in it, they take turns."""
        requests = self.requests[: self._backend.max_rows]
        if len(requests) == 1 and requests[0].is_between_windows and not requests[0].first_slot:
            window = requests[0].windows[requests[0].windows_begun]
            requests[0].windows_begun += 1
        else:
            window = self._joint_window(requests)
        outputs = self._run(window, requests, *self._states)
        for request, part in zip(requests, window.parts, strict=True):
            request.receive(part, outputs)
        self.requests = [x for x in self.requests[len(requests) :] + requests if not x.done]

    def _joint_window(self, requests: list[Request]) -> Window:
        """A piece of each request's own next window."""
        most_rows, most_steps = self._backend.max_rows, self._backend.max_tokens
        if len(requests) > 1:
            most_rows, most_steps = min(most_rows // len(requests), _SHARED_ROWS), _SHARED_STEPS
        pieces = [_next_piece(request, most_rows, most_steps) for request in requests]
        packed, spans = [], []
        for d, side in enumerate(zip(*pieces, strict=True)):
            table = np.array(list(chain.from_iterable(side)), np.int64).reshape(-1, 5)
            packed += pack_rows(Rows(*table.T), 1, backward=d == 1)
            ends = list(accumulate((sum(row[2] for row in rows) for rows in side), initial=0))
            spans.append(map(slice, ends, ends[1:]))
        parts = [x.plan.part(packed, own) for x, *own in zip(requests, *spans, strict=True)]
        return Window.of(packed, parts)

    def _free_slots(self, count: int) -> int:
        """The first of this many successive slots that no request is using."""
        first = 0
        for request in sorted(self.requests, key=attrgetter("first_slot")):
            if first + count > request.first_slot:
                first = request.first_slot + request.plan.slots
        held = self._states[0].shape[2] if self._states else 0
        if first + count > held or not self._states:
            slots, earlier = max(first + count, 2 * held), self._states
            self._states = [
                self._backend.empty(len(part), 2, slots, part.shape[2] // 2) for part in self._zero
            ]
            for new, old in zip(self._states, earlier, strict=False):
                new[:, :, :held] = old
        return first


def _next_piece(request: Request, most_rows: int, most_steps: int) -> list[list[list[int]]]:
    """Take some steps off its first unfinished rows in each direction. Each is as in `Rows`."""
    if request.is_between_windows:
        request.unfinished = request.plan.rows_of(request.windows_begun)
        request.windows_begun += 1
    pieces, offset = [], request.first_slot
    for rows, way in zip(request.unfinished, (1, -1), strict=True):
        piece, rest = [], []
        for _, first, length, read_slot, write_slot in rows[:most_rows]:
            steps = min(length, most_steps)
            piece.append([0, first, steps, offset + read_slot, offset + write_slot])
            if steps < length:
                rest.append([0, first + way * steps, length - steps, write_slot, write_slot])
        rows[:] = rows[most_rows:] + rest
        pieces.append(piece)
    return pieces
