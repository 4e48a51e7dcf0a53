"""Lets the calls of several threads on one stateless model share a running batch.

There is no background thread. One caller leads: it does everyone's work until its own is done,
and then wakes another to take over. A sentence's bits depend on it alone, so joining changes none.
"""

import threading
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from .. import threads
from ..reference import State
from .encoder import Encoder
from .kernel_stack import KernelStack
from .running import Call, RunningBatch
from .sentences import Sentences

_POLITE_WORDS = 64  # of one caller's, encoded between two windows while others are waiting


@dataclass(eq=False)
class _Caller:
    words: np.ndarray
    sentences: Sentences
    start: State
    vectors: Tensor
    encoded: int = 0
    call: Call | None = None
    layers: Tensor | None = None
    ended: bool = False  # with no layers, it must run by itself
    alarm: threading.Event = field(default_factory=threading.Event)


class Callers:
    def __init__(self, encoder: Encoder, stack: KernelStack) -> None:
        self._encoder, self._stack = encoder, stack
        self.renew()
        threads.renew_after_fork(self)

    def renew(self) -> None:
        self._lock = threading.Lock()  # for the list and the leader. The rest is the leader's
        self._callers: list[_Caller] = []
        self._leader: _Caller | None = None
        self._batch: RunningBatch | None = None
        self._in_step = False

    def layers(self, words: np.ndarray, sentences: Sentences, start: State) -> Tensor:
        """As `Stack.run_fresh`, from the words' character ids."""
        width = self._stack.zero[0].shape[2] // 2
        own = _Caller(words, sentences, start, self._stack.backend.empty(len(words), width))
        try:
            try:
                self._take_part(own)
            finally:
                self._leave(own)
        except KeyboardInterrupt:  # it may have cut the leaving short
            self._leave(own)
            raise
        if own.layers is None:
            return self._stack.run_fresh(self._encoder(words), sentences, start)
        return own.layers

    def _take_part(self, own: _Caller) -> None:
        with self._lock:
            self._callers.append(own)
        while not own.ended:
            with self._lock:
                self._leader = self._leader or own
            if self._leader is not own:
                own.alarm.wait()
                own.alarm.clear()
                continue
            self._in_step = True
            try:
                self._step()
            except Exception:
                # It may be another caller's fault. Each will now run by itself, and so find out.
                if self._callers == [own]:
                    raise
                return
            self._in_step = False

    def _leave(self, own: _Caller) -> None:
        with self._lock:
            own.ended = True
            if self._leader is own:
                if self._in_step:  # cut short, so the batch's states are of no use
                    self._batch = None
                    for caller in self._callers:
                        caller.ended = True
                        caller.alarm.set()
                self._leader, self._in_step = None, False
            self._callers = [caller for caller in self._callers if not caller.ended]
            if self._leader is None and self._callers:
                self._callers[0].alarm.set()
            elif self._leader is None:
                self._batch = None

    def _step(self) -> None:
        """Encode some words, let in the callers that have all theirs, and run one window."""
        with self._lock:
            callers = [caller for caller in self._callers if not caller.ended]
        batch = self._batch = self._batch or self._stack.new_batch()
        for call in set(batch.calls).difference(caller.call for caller in callers):
            batch.remove(call)  # its caller was interrupted
        if new := [caller for caller in callers if caller.call is None]:
            self._encode(new, self._stack.max_tokens if len(callers) == 1 else _POLITE_WORDS)
        for caller in new:
            if caller.encoded == len(caller.words):
                opened = self._stack.opened(caller.vectors, caller.start)
                caller.call = batch.add(caller.vectors, caller.sentences, opened, keep_state=False)
        if batch.calls:
            batch.advance()
        for caller in callers:
            if caller.call and caller.call.done:
                caller.layers, caller.ended = caller.call.out.flatten(2), True
                caller.alarm.set()

    def _encode(self, callers: list[_Caller], most: int) -> None:
        most = max(most, _POLITE_WORDS)
        parts = [caller.words[caller.encoded :][:most] for caller in callers]
        vectors, done = self._encoder(np.concatenate(parts)), 0
        for caller, part in zip(callers, parts, strict=True):
            rows = np.arange(len(part), dtype=np.int64)
            self._stack.backend.copy_rows(
                caller.vectors, rows + caller.encoded, vectors, rows + done
            )
            caller.encoded, done = caller.encoded + len(part), done + len(part)
