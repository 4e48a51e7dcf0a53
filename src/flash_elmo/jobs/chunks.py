"""The input in chunks, which workers can tokenise, and how many workers a job gets."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .. import threads
from ..formats.records import Record
from .runner import until_error
from .workspace import is_full

Chunk = list[Record]  # successive records whose text has not been tokenised yet

_CHARACTERS_PER_TOKEN = 5
_CHUNKS_PER_WORKER = 6  # With fewer, starting a worker takes longer than it saves.
# A full cache of words and the largest batch, at the published width. The weights are shared.
_WORKER_BYTES = 800_000_000


def chunks_of(records: Iterable[Record], is_protein: bool) -> Iterator[Chunk]:
    """The records before a bad one come first, since tokenising them may find an earlier fault."""
    records, error = until_error(records)
    chunk: Chunk = []
    tokens, per_token = 0, 1 if is_protein else _CHARACTERS_PER_TOKEN
    for record in records:
        chunk.append(record)
        tokens += 1 + (len(record.tokens) or len(record.text or "") // per_token)
        if is_full(tokens, len(chunk)):
            yield chunk
            chunk, tokens = [], 0
    if chunk:
        yield chunk
    if error:
        raise error[0]


def choose_workers(chunks: Iterator[Chunk]) -> tuple[int, Iterator[Chunk]]:
    """As many as the cores, the memory and the job allow, and the chunks again. 1 means none."""
    guarded, error = until_error(chunks)
    first = list(islice(guarded, 2 * _CHUNKS_PER_WORKER))
    workers = 1
    if len(first) == 2 * _CHUNKS_PER_WORKER:
        cores = threads.count()
        # The parent counts as one more, since it reads the weights and packs them.
        most = min(cores, threads.free_memory() // _WORKER_BYTES - 1)
        first += islice(guarded, max(0, most - 2) * _CHUNKS_PER_WORKER)
        most = max(1, min(most, len(first) // _CHUNKS_PER_WORKER))
        workers = cores // math.ceil(cores / most)  # Each gets as many threads as the others.

    def again() -> Iterator[Chunk]:
        yield from chain((first.pop(0) for _ in range(len(first))), guarded)
        if error:
            raise error[0]

    return workers, again()
