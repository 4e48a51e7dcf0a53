"""A fitted task model, to ask and to score."""

from dataclasses import replace
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..backends import Settings, usable_device
from ..characters import TokenLists
from ..checkpoints.sources import Source
from ..engine import open_engine
from ..engine.batches import check_size
from ..formats.lines import Record, name_of
from . import fitting
from .bilms import Frozen
from .inputs import File, Flags, Texts, language_of, records_of, residues_of
from .schemes import CLASSES, RUNS, SPANS, TAGS, Span, spans_of
from .scores import report
from .task_folder import Saved, read_saved
from .tasks import read_like

Answer = dict[str, Any]


def load(
    folder: str | PathLike[str],
    task: int = 1,
    *,
    model: Source | None = None,
    device: str | torch.device = "cpu",
    precision: str = "fp32",
) -> "TaskModel":
    """Open what `fit` wrote. `task` counts from 1, and `model` says where a moved biLM is now."""
    place = usable_device(device), Settings(precision)
    return TaskModel(read_saved(Path(folder), check_size(task, "task"), model), task, *place)


class TaskModel:
    """What `fit` and `load` return."""

    def __init__(self, saved: Saved, task: int, device: torch.device, settings: Settings) -> None:
        self.labels = list(saved.head.shape.labels)
        self.development_score = saved.score
        self._head, self._kind = saved.head.to(device).eval(), saved.head.shape.kind
        self.kind = SPANS if self._kind == RUNS else self._kind
        self.input = "protein" if saved.reading.proteins[task - 1] else "text"
        self.language = saved.reading.language
        self._device, self._engine = device, open_engine(saved.weights, device, settings)
        self._engine.warm_up(saved.reading.warm_up)

    def predict(
        self, sentences: Texts, *, tokenize: bool = False, language: str | None = None
    ) -> list[Answer]:
        """A dict for each list of tokens, or for each string, which is cut as `fit` cut its own.

        A classifier gives `label` and `probabilities`. A tagger gives `tags`, their
        `probabilities`, and `spans` if the tags mark any.
        """
        language = language_of(tokenize, language) or self.language
        return self._answers(records_of(sentences, "sentences", language, self.input == "protein"))

    def evaluate(
        self,
        test: File,
        *,
        labels: str | PathLike[str] | None = None,
        tokenize: bool = False,
        language: str | None = None,
        **flags: Any,
    ) -> dict[str, Any]:
        """The `metric` and its `score` on a labelled file, and figures for each of `classes`."""
        source = Flags(**flags).input(test, language_of(tokenize, language))
        source = replace(source, language=source.language or self.language)
        table = None if labels is None else Path(labels)
        examples = read_like(source, table, "the task model", self._kind, self.labels)
        texts = [example.tokens for example in examples]
        if self.input == "protein":
            texts = [residues_of(" ".join(tokens), name_of(source.path)) for tokens in texts]
        return report(self._kind, examples, fitting.predict(self._head, self._layers, texts))

    @torch.no_grad()
    def _answers(self, records: list[Record]) -> list[Answer]:
        head, found = self._head, {}
        for numbers, batch in fitting.batches_of([record.tokens for record in records]):
            scores = head(batch, self._layers(batch))
            both = head.labels(batch, scores), head.probabilities(batch, scores)
            for i, labels, rows in zip(numbers, *both, strict=True):
                found[i] = labels, [dict(zip(self.labels, x, strict=True)) for x in rows.tolist()]
        return [self._answer(x, *found.get(i, ([], []))) for i, x in enumerate(records)]

    def _answer(self, record: Record, labels: list[str], rows: list[dict[str, float]]) -> Answer:
        if self._kind == CLASSES:
            label, row = (labels[0], rows[0]) if labels else (None, {})
            return {"tokens": record.tokens, "label": label, "probabilities": row}
        chances = [row[tag] for tag, row in zip(labels, rows, strict=True)]
        answer = {"tokens": record.tokens, "tags": labels, "probabilities": chances}
        if self._kind == TAGS:
            return answer
        located = _with_offsets(record)
        return answer | {
            "spans": [_span(x, located, chances) for x in spans_of(self._kind, labels)]
        }

    def _layers(self, batch: TokenLists) -> Tensor:
        return Frozen(self._engine.embed, batch, self._device)(batch)

    def __getstate__(self) -> NoReturn:
        raise TypeError("A task model is not for pickling. Keep its folder, and `load` that.")

    def __repr__(self) -> str:
        return f"<flash_elmo task model of {self.kind}, with {len(self.labels)} labels>"


def _with_offsets(record: Record) -> Record:
    """Tokens that come from no text stand in one that has a space between each two."""
    if record.offsets is not None:
        return record
    ends = zip(accumulate(len(token) + 1 for token in record.tokens), record.tokens, strict=True)
    return record._replace(offsets=[(end - 1 - len(token), end - 1) for end, token in ends])


def _span(span: Span, record: Record, chances: list[float]) -> dict[str, Any]:
    own = slice(span.tokens.start, span.tokens.stop)
    offsets = (record.offsets or [])[own]
    start, end = min(x[0] for x in offsets), max(x[1] for x in offsets)
    return {
        "label": span.label,
        "text": record.text[start:end] if record.text else " ".join(record.tokens[own]),
        "start": record.start + start,
        "end": record.start + end,
        "token_start": own.start,
        "token_end": own.stop,
        "confidence": min(chances[own]),
    }
