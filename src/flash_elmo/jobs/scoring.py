"""`score` as a job: workers tokenise, score and format chunks, and the parent prints them."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ..batches import CARRIED_ROWS
from ..errors import writing_to
from ..formats.inputs import Input
from ..formats.records import Record
from ..language.scoring import Score, TokenScores, summed
from ..progress import HIDDEN, Progress
from .chunks import Chunk, choose_workers, chunks_of
from .models import ModelChoice, load_on_workers, loaded, unloading
from .runner import local_runner
from .workspace import is_full

Scored = tuple[str, Score]  # what to print for a record, and its score


@dataclass(frozen=True)
class Scoring:
    source: Input
    model: ModelChoice
    unknown: str
    format: Callable[[Record, TokenScores], str]

    def run(self, workers: int | None, progress: Progress) -> Generator[Scored, None, None]:
        """Each record's result, in order. `workers` is None to choose their number."""
        chunks = chunks_of(self.source.uncut(), self.source.is_protein)
        if workers is None and self.model.gains_from_workers:
            workers, chunks = choose_workers(chunks)
        if workers is None or workers == 1:
            groups = map(self._cut, chunks)
            with unloading():
                loaded(self.model)
                for records in _whole_batches(groups) if self.model.stateful else groups:
                    yield from self._scored(records, progress)
            return
        with (
            writing_to(Path(tempfile.gettempdir())),
            tempfile.TemporaryDirectory(prefix="flash-elmo-") as folder,
            local_runner(workers) as runner,
        ):
            assert runner
            model, _ = load_on_workers(runner, self.model, Path(folder), _load)
            for results in runner.in_order(replace(self, model=model), chunks):
                yield from results
                progress.advance(2 * sum(score.predictions for _, score in results))

    def __call__(self, chunk: Chunk) -> list[Scored]:
        """A worker's task."""
        return list(self._scored(self._cut(chunk), HIDDEN))

    def _cut(self, chunk: Chunk) -> list[Record]:
        return [record for uncut in chunk for record in self.source.cut(uncut)]

    def _scored(self, records: list[Record], progress: Progress) -> Iterator[Scored]:
        scores = loaded(self.model).token_scores(
            map(self.source.sentences_of, records), self.unknown, progress
        )
        for record, found in zip(records, scores, strict=True):
            yield self.format(record, found), summed(found)


def _whole_batches(groups: Iterable[list[Record]]) -> Iterator[list[Record]]:
    """Carried state must not depend on where a group ends. An empty record takes no row of it."""
    group: list[Record] = []
    tokens = rows = 0
    for record in chain.from_iterable(groups):
        group.append(record)
        tokens, rows = tokens + len(record.tokens) + 1, rows + bool(record.tokens)
        if rows % CARRIED_ROWS == 0 and is_full(tokens, len(group)):
            yield group
            group, tokens = [], 0
    yield group


def _load(choice: ModelChoice) -> None:
    loaded(choice)
