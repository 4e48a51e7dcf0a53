"""Which sentences run together."""

from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import TypeVar

from ..characters import TokenLists

T = TypeVar("T")

CARRIED_ROWS = 64  # the batch size of `allennlp elmo`
SENTENCES_AT_ONCE = 16 * CARRIED_ROWS  # of a stream, to be sorted into batches
# This is 400 MB of vectors at the published width, and enough rows of long proteins to keep the
# arithmetic busy.
_BATCH_TOKENS = 32_768


def check_size(size: int, name: str) -> int:
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {size!r}.")
    return int(size)


def groups_of(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group


def by_length(sentences: TokenLists, max_rows: int) -> Iterator[list[int]]:
    """The sentences' numbers, longest first, in batches of a bounded number of tokens."""
    order = iter(sorted(range(len(sentences)), key=lambda i: -len(sentences[i])))
    for longest in order:
        rows = min(_BATCH_TOKENS // max(len(sentences[longest]), 1), max_rows)
        yield [longest, *islice(order, max(rows - 1, 0))]
