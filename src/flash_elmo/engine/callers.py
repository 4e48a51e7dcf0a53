"""Lets the calls of several threads on one stateless model share a running batch.

There is no background thread. One caller leads: it does everyone's work until its own is done,
and then wakes another to take over. A sentence's bits depend on it alone, so joining changes none.
"""

import threading
import time
from dataclasses import dataclass

import numpy as np

from .. import threads
from ..arrays import Array, State
from .encoder import Encoder
from .kernel_stack import KernelStack
from .request import Request
from .running import RunningBatch
from .selection import Selection
from .sentences import Sentences

# While others are waiting, at most this many of one caller's words are encoded between two windows.
_SHARED_WORDS = 64
# A caller that has just been answered often comes straight back. So the next window waits for this
# share of the last one's time. Otherwise that caller's row would stay empty for a whole window.
_GRACE = 0.03


@dataclass(eq=False)
class _Caller:
    words: np.ndarray
    request: Request
    thread: int
    encoded: int = 0  # how many of the words have their vectors
    joined: bool = False
    answered: bool = False
    ended: bool = False
    alarm: threading.Event | None = None  # One that leads from the start needs none.


class Callers:
    def __init__(self, encoder: Encoder, stack: KernelStack) -> None:
        self._encoder, self._stack = encoder, stack
        # The lock guards the list of callers and the choice of leader. Only the leader touches the
        # rest. No alarm is set under it, since with gevent that can switch to another caller.
        self._lock = threads.ReentrantLock()
        self.renew()
        threads.renew_after_fork(self)

    def renew(self) -> None:
        self._callers: list[_Caller] = []
        self._leader: _Caller | None = None
        self._batch: RunningBatch | None = None
        self._in_step = False
        self._grace = 0.0  # in seconds

    @property
    def busy(self) -> bool:
        return bool(self._callers)

    def run(
        self, words: np.ndarray, sentences: Sentences, start: State, selection: Selection
    ) -> Array | None:
        """As `Stack.run_selected`, from the words' character ids.

        None means that the caller must run by itself. That is so if an error ended the leader's
        work, since whose fault that was is not known. It is also so for a signal's handler, whose
        thread may be the leader that it would wait for.
        """
        thread = threading.get_ident()
        if self._lock.is_mine() or thread in [caller.thread for caller in self._callers]:
            return None
        # What grows with a call is allocated here, so that a lack of memory is that call's error.
        vectors = self._stack.backend.empty(len(words), start[0].shape[2] // 2)
        caller = _Caller(words, self._stack.request(vectors, sentences, start, selection), thread)
        try:
            try:
                self._take_part(caller)
            finally:
                self._leave(caller)
        except BaseException:  # A signal's handler may have interrupted `_leave` itself.
            self._leave(caller)
            raise
        return caller.request.result() if caller.answered else None

    def _take_part(self, caller: _Caller) -> None:
        with self._lock:
            self._leader = self._leader or caller
            if self._leader is not caller:
                caller.alarm = caller.alarm or threading.Event()
            self._callers.append(caller)
        while not caller.ended:
            with self._lock:
                self._leader = self._leader or caller
            if self._leader is caller:
                self._in_step = True
                self._step()
                self._in_step = False
            elif caller.alarm:
                caller.alarm.wait()
                caller.alarm.clear()

    def _leave(self, caller: _Caller) -> None:
        with self._lock:
            caller.ended = True
            if self._leader is caller:
                if self._in_step:  # The step was cut short, so the batch's states are of no use.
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
            if other.alarm:
                other.alarm.set()

    def _step(self) -> None:
        """Encode some words, let in the callers that have all theirs, and run one window."""
        if self._grace:
            time.sleep(self._grace)
        start = time.perf_counter()
        with self._lock:
            callers = [caller for caller in self._callers if not caller.ended]
        batch = self._batch = self._batch or self._stack.new_batch()
        wanted = {caller.request for caller in callers}  # A caller may have been interrupted.
        batch.requests = [request for request in batch.requests if request in wanted]
        if new := [caller for caller in callers if not caller.joined]:
            self._encode(new, self._stack.max_tokens if len(callers) == 1 else _SHARED_WORDS)
        for caller in new:
            if caller.encoded == len(caller.words):
                batch.add(caller.request)
                caller.joined = True
        if batch.requests:
            batch.advance()
        for caller in callers:
            if caller.joined and caller.request.done:
                caller.answered = caller.ended = True
                if caller.alarm:
                    caller.alarm.set()
        answered = sum(caller.answered for caller in callers)
        self._grace = _GRACE * (time.perf_counter() - start) * (0 < answered < len(callers))

    def _encode(self, callers: list[_Caller], most: int) -> None:
        most = max(most, _SHARED_WORDS)
        parts = [caller.words[caller.encoded :][:most] for caller in callers]
        vectors, done = self._encoder(np.concatenate(parts)), 0
        for caller, part in zip(callers, parts, strict=True):
            own = slice(caller.encoded, caller.encoded + len(part))
            caller.request.vectors[own] = vectors[done : done + len(part)]
            caller.encoded, done = caller.encoded + len(part), done + len(part)
