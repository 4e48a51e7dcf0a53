"""Makes Ctrl-C, SIGTERM and SIGHUP stop a command, wherever they find it.

The handler raises, so that a half-written output is removed on the way out. But Python drops an
exception that lands in a destructor or a weakref callback, and h5py runs those all the time. So a
thread repeats the signal until the command has ended.
"""

import _thread
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from .terminal import say

_NUMBERS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
_REPEAT_SECONDS = 0.05


class Signals:
    def __init__(self) -> None:
        self.number = 0  # of the first to arrive
        self._is_working = True
        self._ended = threading.Event()

    def run(self, work: Callable[[], int]) -> int:
        """Do the work, and raise if a signal came at any time during it."""
        wanted = [x for x in _NUMBERS if signal.getsignal(x) != signal.SIG_IGN]  # as under nohup
        before = {number: signal.signal(number, self._handle) for number in wanted}
        hook, sys.unraisablehook = sys.unraisablehook, self._unraisable
        repeater = threading.Thread(target=self._repeat, daemon=True)
        try:
            try:
                repeater.start()
                status = work()
            finally:
                self._is_working = False
        finally:  # a second block, since the exception may also land in the first
            self._is_working = False
            self._ended.set()
            if repeater.is_alive():
                repeater.join()
            sys.unraisablehook = hook
            for number, handler in before.items():
                signal.signal(number, handler)
        if self.number:
            raise KeyboardInterrupt
        return status

    def report(self) -> int:
        """Say what stopped the command, and return its status."""
        number = signal.Signals(self.number or signal.SIGINT)
        say("interrupted" if number == signal.SIGINT else f"stopped by {number.name}")
        return 128 + number

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.number = self.number or number
        if self._is_working and not _is_cleaning_up() and not _is_importing_torch(frame):
            raise KeyboardInterrupt

    def _repeat(self) -> None:
        while not self._ended.wait(_REPEAT_SECONDS):
            if self.number and sys.platform == "win32":
                _thread.interrupt_main(signal.Signals(self.number))
            elif self.number:  # this also ends a wait for input
                signal.pthread_kill(threading.main_thread().ident or 0, self.number)

    def _unraisable(self, dropped: Any) -> None:
        if not self.number:
            sys.__unraisablehook__(dropped)


def _is_cleaning_up() -> bool:
    error = sys.exc_info()[1]
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _is_importing_torch(frame: FrameType | None) -> bool:
    """An exception can crash that import, so the signal waits to be repeated after it."""
    return any(
        caller.f_code.co_name == "<module>" and caller.f_globals.get("__name__") == "torch"
        for caller, _ in traceback.walk_stack(frame)
    )
