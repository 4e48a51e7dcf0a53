"""Lets the calls of several threads on one stateless model share a running batch.

There is no background thread. One caller leads: it does everyone's work until its own is done,
and then wakes another to take over. A sentence's bits depend on it alone, so joining changes none.
"""

import threading
import time
from dataclasses import dataclass, field

import numpy as np

from .. import threads
from ..arrays import Array, State
from .encoder import Encoder
from .kernel_stack import KernelStack
from .request import Request
from .running import RunningBatch
from .sentences import Sentences

_SHARED_WORDS = 64  # of one caller's, encoded between two windows while others are waiting
# A caller that has just been answered often comes straight back. The next step waits for that, for
# this share of the last one's time, or else its row would stay empty for a whole window.
_GRACE = 0.03


@dataclass(eq=False)
class _Caller:
    words: np.ndarray
    request: Request
    start: State
    has_marks: bool
    encoded: int = 0  # how many of the words have their vectors
    joined: bool = False
    answered: bool = False
    ended: bool = False
    # Looked up late, because gevent replaces the class, perhaps after this module was imported.
    alarm: threading.Event = field(default_factory=lambda: threading.Event())


class Callers:
    def __init__(self, encoder: Encoder, stack: KernelStack) -> None:
        self._encoder, self._stack = encoder, stack
        self.renew()
        threads.renew_after_fork(self)

    def renew(self) -> None:
        # For the list and the leader. The rest is the leader's. No alarm is set under this lock,
        # since with gevent that can switch to another caller on the same thread.
        self._lock = threading.Lock()  # noqa: TID251
        self._callers: list[_Caller] = []
        self._leader: _Caller | None = None
        self._batch: RunningBatch | None = None
        self._in_step = False
        self._grace = 0.0  # in seconds

    @property
    def busy(self) -> bool:
        return bool(self._callers)

    def layers(
        self, words: np.ndarray, sentences: Sentences, start: State, has_marks: bool
    ) -> Array | None:
        """As `Stack.run`, or without marks as `Stack.run_fresh`, from the words' character ids.

        None means that an error ended the leader's work. Whose fault that was is not known, so
        the leader has raised it, and each other caller must run by itself.
        """
        # What grows with a call is allocated here, so that a lack of memory is that call's error.
        backend = self._stack.backend
        vectors = backend.empty(len(words), start[0].shape[2] // 2)
        request = Request(backend, vectors, sentences, depth=len(start[0]))
        caller = _Caller(words, request, start, has_marks)
        try:
            try:
                self._take_part(caller)
            finally:
                self._leave(caller)
        except BaseException:  # a signal's handler may have cut the leaving short
            self._leave(caller)
            raise
        return request.layers() if caller.answered else None

    def _take_part(self, caller: _Caller) -> None:
        with self._lock:
            self._callers.append(caller)
        while not caller.ended:
            with self._lock:
                self._leader = self._leader or caller
            if self._leader is caller:
                self._in_step = True
                self._step()
                self._in_step = False
            else:
                caller.alarm.wait()
                caller.alarm.clear()

    def _leave(self, caller: _Caller) -> None:
        with self._lock:
            caller.ended = True
            if self._leader is caller:
                if self._in_step:  # cut short, so the batch's states are of no use
                    self._batch = None
                    for other in self._callers:
                        other.ended = True
                self._leader, self._in_step = None, False
            self._callers = [other for other in self._callers if other is not caller]
            waiting = [other for other in self._callers if not other.ended]
            to_wake = [other for other in self._callers if other.ended]
            if self._leader is None and waiting:
                to_wake.append(waiting[0])
            elif self._leader is None:
                self._batch = None
        for other in to_wake:
            other.alarm.set()

    def _step(self) -> None:
        """Encode some words, let in the callers that have all theirs, and run one window."""
        if self._grace:
            time.sleep(self._grace)
        start = time.perf_counter()
        with self._lock:
            callers = [caller for caller in self._callers if not caller.ended]
        batch = self._batch = self._batch or self._stack.new_batch()
        for request in set(batch.requests).difference(caller.request for caller in callers):
            batch.remove(request)  # its caller was interrupted
        if new := [caller for caller in callers if not caller.joined]:
            self._encode(new, self._stack.max_tokens if len(callers) == 1 else _SHARED_WORDS)
        for caller in new:
            if caller.encoded == len(caller.words):
                self._join(caller, batch)
        if batch.requests:
            batch.advance()
        for caller in callers:
            if caller.joined and caller.request.done:
                caller.answered = caller.ended = True
                caller.alarm.set()
        answered = sum(caller.answered for caller in callers)
        self._grace = _GRACE * (time.perf_counter() - start) * (0 < answered < len(callers))

    def _join(self, caller: _Caller, batch: RunningBatch) -> None:
        state = caller.start
        if not caller.has_marks:
            state = self._stack.opened(caller.request.vectors, state)
        batch.add(caller.request, state)
        caller.joined = True

    def _encode(self, callers: list[_Caller], most: int) -> None:
        most = max(most, _SHARED_WORDS)
        parts = [caller.words[caller.encoded :][:most] for caller in callers]
        vectors, done = self._encoder(np.concatenate(parts)), 0
        for caller, part in zip(callers, parts, strict=True):
            rows = np.arange(len(part), dtype=np.int64)
            self._stack.backend.copy_rows(
                caller.request.vectors, rows + caller.encoded, vectors, rows + done
            )
            caller.encoded, done = caller.encoded + len(part), done + len(part)
