"""Which sentences run together."""

from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import TypeVar

from .characters import TokenLists

T = TypeVar("T")

CARRIED_ROWS = 64  # the batch size of `allennlp elmo`
SENTENCES_AT_ONCE = 16 * CARRIED_ROWS  # taken from a stream, and sorted into batches
# This is 400 MB of vectors at the published width, and enough rows of long proteins to keep the
# arithmetic busy.
BATCH_TOKENS = 32_768
STREAMED_TOKENS = 8192  # A batch of many rows gains nothing from having more tokens than this.
_MOST_SENTENCES = 4096  # This bounds the states that wait at the branches of their steps.


def check_size(size: int, name: str) -> int:
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"{name} must be a whole number from 1, not {size!r}.")
    return int(size)


def groups_of(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group


def in_order(sentences: TokenLists) -> Iterator[list[int]]:
    """The numbers of each `CARRIED_ROWS` sentences, in several batches if they are long.

    A row's state depends on no other row, so cutting them changes no vector.
    """
    batch: list[int] = []
    total = 0
    for i, sentence in enumerate(sentences):
        if batch and (i % CARRIED_ROWS == 0 or total + len(sentence) > BATCH_TOKENS):
            yield batch
            batch, total = [], 0
        batch.append(i)
        total += len(sentence)
    if batch:
        yield batch


def by_length(sentences: TokenLists, rows: int, tokens: int) -> Iterator[list[int]]:
    """The sentences' numbers, longest first, in batches of a bounded number of tokens.

    A batch also ends once it has this many rows and this many tokens.
    """
    batch: list[int] = []
    total = 0
    lengths = list(map(len, sentences))
    for i in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        is_enough = (len(batch) >= rows and total >= tokens) or len(batch) == _MOST_SENTENCES
        if batch and (is_enough or total + lengths[i] > BATCH_TOKENS):
            yield batch
            batch, total = [], 0
        batch.append(i)
        total += lengths[i]
    if batch:
        yield batch
