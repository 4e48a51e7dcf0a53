"""A bar on standard error, for work that may take long."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeVar

T = TypeVar("T")

_COMMAND_DELAY = 2  # seconds, so that a quick command draws nothing


class Progress(AbstractContextManager):
    """A tqdm bar, with tqdm's options. A bar that is not shown does not import tqdm."""

    def __init__(self, shown: bool, unit: str, total: int | None = None, **options: Any) -> None:
        self._bar = None
        if shown and sys.stderr is not None:  # as under pythonw, where there is nowhere to draw
            from tqdm import tqdm

            self._bar = tqdm(total=total, unit=f" {unit}", **options)

    @staticmethod
    def on_terminal(unit: str, total: int | None = None) -> "Progress":
        """A command's bar, which never gets into a log and leaves no line behind."""
        shown = sys.stderr is not None and sys.stderr.isatty()
        return Progress(shown, unit, total, delay=_COMMAND_DELAY, leave=False)

    def advance(self, count: int = 1) -> None:
        if self._bar is not None:
            self._bar.update(count)

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            yield item
            self.advance()

    def make_way(self) -> None:
        """Before printing, in case the output goes to the same terminal."""
        if self._bar is not None and sys.stdout.isatty():
            self._bar.clear()

    def note(self, text: str) -> None:
        """Show this after the bar, from its next drawing on."""
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def print(self, line: str) -> None:
        """Print a line to standard output, above the bar."""
        if self._bar is None:
            print(line)
        else:
            self._bar.write(line)

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


HIDDEN = Progress(False, "")
