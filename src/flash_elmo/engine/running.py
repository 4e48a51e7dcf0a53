"""A batch that requests can join and leave between any two windows."""

from collections.abc import Callable
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..arrays import Array, State
from .request import Request
from .schedule import PackedRows, pack_rows
from .segments import Segment, Slots
from .stack import by_direction, by_row

if TYPE_CHECKING:
    from ..backends.base import KernelBackend

# A step of few rows waits for its weights, and takes about as long as this many more rows would.
_STEP_COST = 8
# With fewer rows than this, a window ends as soon as that would let more rows start.
_ENOUGH_ROWS = 64
# Beside other requests, one gets at most these rows, and a window has at most these steps. The
# arithmetic then stays busy, and a short request is soon let in and soon answered.
_SHARED_ROWS, _SHARED_STEPS = 32, 4


class Window(NamedTuple):
    """The steps that run next. Each list of two holds the forward direction's first."""

    requests: list[Request]
    packed: list[PackedRows]
    spans: list[list[slice]]  # each request's part of that direction's `positions`

    def positions(self, direction: int) -> list[np.ndarray]:
        """Those that each request reads."""
        return [self.packed[direction].positions[span] for span in self.spans[direction]]


# From a window, h and c to each layer's outputs in step order, (2, tokens, width).
RunWindow = Callable[[Window, Array, Array], list[Array]]


class RunningBatch:
    def __init__(
        self, backend: "KernelBackend", zero: State, max_tokens: int, run: RunWindow
    ) -> None:
        self.requests: list[Request] = []  # the next to be served come first
        self._backend, self._max_tokens, self._run = backend, max_tokens, run
        self._slots = Slots(), Slots()
        # h and c, each (layers, 2, slots, size)
        self._tables = [backend.empty(len(part), 2, 0, part.shape[2] // 2) for part in zero]

    def add(self, request: Request, state: State) -> None:
        """A state of one row is every sentence's start."""
        state_rows = state[0].shape[1]
        first_slots = [slots.take(state_rows) for slots in self._slots]
        self._make_room()
        for table, part in zip(self._tables, map(by_direction, state), strict=True):
            for d, first in enumerate(first_slots):
                table[: request.depth, d, first : first + state_rows] = part[:, d]
        request.begin(self._slots, first_slots, state_rows)
        if not request.done:
            self.requests.insert(0, request)

    def remove(self, request: Request) -> None:
        for queue in request.queues:
            queue.abandon()
        self.requests.remove(request)

    def state(self, depth: int, rows: int) -> State:
        """That of the first request to be added, if each of its sentences had a row of state."""
        h, c = (by_row(table[:depth, :, :rows]) for table in self._tables)
        return h, c

    def advance(self) -> None:
        """Run one window. If not every request has a row in it, they take turns."""
        window = self._next_window(self.requests[: self._backend.max_rows])
        self._make_room()
        self._deliver(window, self._run(window, *self._tables))
        in_turn = self.requests[len(window.requests) :] + window.requests
        self.requests = [request for request in in_turn if not request.done]

    def _next_window(self, requests: list[Request]) -> Window:
        most_rows = self._backend.max_rows
        if len(requests) > 1:
            most_rows = min(most_rows // len(requests), _SHARED_ROWS)
        chosen = [[x.queues[d].next_segments(most_rows) for x in requests] for d in range(2)]
        steps = min(self._steps_for(list(chain.from_iterable(side))) for side in chosen)
        if len(requests) > 1:
            steps = min(steps, _SHARED_STEPS)
        window = Window(requests, [], [])
        for d, side in enumerate(chosen):
            rows = [
                request.queues[d].advance(segments, steps)
                for request, segments in zip(requests, side, strict=True)
            ]
            ends = accumulate((sum(row.length for row in some) for some in rows), initial=0)
            window.packed.append(pack_rows(list(chain.from_iterable(rows))))
            window.spans.append([slice(start, end) for start, end in pairwise(ends)])
        return window

    def _steps_for(self, segments: list[Segment]) -> int:
        """The most steps that one direction's segments should take together."""
        steps = max(1, self._max_tokens // (len(segments) + _STEP_COST))
        if len(segments) < min(_ENOUGH_ROWS, self._backend.max_rows):
            steps = min([steps, *(segment.length for segment in segments if segment.children)])
        return steps

    def _deliver(self, window: Window, outputs: list[Array]) -> None:
        _, tokens, width = outputs[0].shape
        outputs = [output.reshape(2 * tokens, width) for output in outputs]
        # The row of those that belongs to each of a direction's `positions`.
        rows = [packed.order.argsort() + d * tokens for d, packed in enumerate(window.packed)]
        positions = window.positions(0), window.positions(1)
        for i, request in enumerate(window.requests):
            targets = np.concatenate([request.targets[d][positions[d][i]] for d in range(2)])
            sources = np.concatenate([rows[d][window.spans[d][i]] for d in range(2)])
            request.receive(targets, outputs, sources)

    def _make_room(self) -> None:
        wanted, held = max(slots.count for slots in self._slots), self._tables[0].shape[2]
        if wanted > held:
            for i, old in enumerate(self._tables):
                new = self._backend.empty(len(old), 2, max(wanted, 2 * held), old.shape[3])
                new[:, :, :held] = old
                self._tables[i] = new
