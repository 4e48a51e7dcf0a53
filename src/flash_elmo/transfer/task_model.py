"""A fitted task model, to ask and to score."""

from dataclasses import replace
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..backends import usable_device
from ..batches import check_size
from ..characters import TokenLists
from ..checkpoints.sources import Source
from ..formats.inputs import Input
from ..formats.records import Record
from ..text import raw_language
from . import fitting
from .bilms import Frozen
from .inputs import File, Flags, Texts, records_of
from .labelled import Example, takes_labels
from .schemes import LABEL_TYPES, RUNS, SCORES, SPANS, TAGS, Span, spans_of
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
    precision: str | None = None,
) -> "TaskModel":
    """Open what `fit` wrote. `task` counts from 1, and `model` says where a moved biLM is now."""
    place, task = usable_device(device), check_size(task, "task")
    return TaskModel(read_saved(Path(folder), task, model, place, precision), task, place)


class TaskModel:
    """What `fit` and `load` return."""

    def __init__(self, saved: Saved, task: int, device: torch.device) -> None:
        self.labels = list(saved.head.shape.labels)
        self.development_score = saved.score
        self._head, self._kind = saved.head.to(device).eval(), saved.head.shape.kind
        self.kind = SPANS if self._kind == RUNS else self._kind
        self.input = "protein" if saved.reading.proteins[task - 1] else "text"
        self.language = saved.reading.tokenizer.language
        self._device, self._model, self._reading = device, saved.model, saved.reading

    def predict(
        self,
        sentences: Texts,
        *,
        pairs: Texts | None = None,
        tokenize: bool = False,
        language: str | None = None,
    ) -> list[Answer]:
        """A dict for each list of tokens, or for each string, which is cut as `fit` cut its own.

        A classifier gives `label` and `probabilities`, and a regression gives `score`. A tagger
        gives `tags`, their `probabilities`, and `spans` if the tags mark any. A model of pairs
        takes each sentence's second text in `pairs`.
        """
        language = self._language(tokenize, language) or self.language
        tokenizer = replace(self._reading.tokenizer, language=language)
        cut = self._reading.residues if self.input == "protein" else tokenizer
        records = records_of(sentences, "sentences", cut)
        if pairs is not None:
            seconds = records_of(pairs, "pairs", cut)
            if len(seconds) != len(records):
                raise ValueError(f"There are {len(records)} sentences, but {len(seconds)} pairs.")
            records = [x._replace(pair=y) for x, y in zip(records, seconds, strict=True)]
        if records:
            self._require_pairs_as_fitted(records[0].pair is not None)
        return self._answers(records)

    def evaluate(
        self,
        test: File,
        *,
        labels: str | PathLike[str] | None = None,
        tokenize: bool = False,
        language: str | None = None,
        **flags: Any,
    ) -> dict[str, Any]:
        """The `metric` and its `score` on a labelled file, and figures for each of `classes`.

        A regression has `pearson`, `spearman` and `rmse` in place of `classes`.
        """
        reader = Flags(**flags)
        source = reader.input(test, self._language(tokenize, language))
        source = self.as_fitted(source, reader.no_tokenize)
        self._require_pairs_as_fitted(bool(source.pair_column))
        if labels is not None and not takes_labels(source):
            raise ValueError("--labels is for FASTA. Other files hold their own labels.")
        table = None if labels is None else Path(labels)
        examples = read_like(source, table, "the task model", self._kind, self.labels)
        return report(self._kind, examples, fitting.predict(self._head, self._layers, examples))

    def as_fitted(self, source: Input, no_tokenize: bool = False) -> Input:
        """The same file, read as `fit` read its own, except where the flags say otherwise."""
        reading, residues = self._reading, source.residues or self.input == "protein"
        if not (source.drop_gaps or source.keep_gaps):
            source = replace(source, **reading.residues._asdict())
        return replace(
            source,
            language=None if no_tokenize or residues else source.language or self.language,
            tokenizer_version=reading.tokenizer.version,
            residues=residues,
            refuse_raw=reading.refuses_raw and not no_tokenize,
        )

    def _language(self, tokenize: bool, language: str | None) -> str | None:
        """With `tokenize` and no language, that of the fit is kept."""
        given = language or (self.language if tokenize else None)
        return raw_language(tokenize, given, self.language)

    def _require_pairs_as_fitted(self, has_pairs: bool) -> None:
        if has_pairs != self._head.shape.pairs:
            fitted, way = ("single texts", "Leave out") if has_pairs else ("pairs of texts", "Give")
            raise ValueError(
                f"The task model was fitted on {fitted}. {way} --pair-column, "
                "which in Python is predict's pairs and evaluate's pair_column."
            )

    @torch.no_grad()
    def _answers(self, records: list[Record]) -> list[Answer]:
        head = self._head
        found: dict[int, tuple[list[str], list[float]]] = {}
        for numbers, batch in fitting.batches_of(list(map(Example.of, records))):
            scores = head(batch, self._layers(batch))
            labels = head.labels(batch, scores)
            chances = head.probabilities(batch, scores, labels)
            found.update(zip(numbers, zip(labels, chances, strict=True), strict=True))
        return [self._answer(x, *found.get(i, ([], []))) for i, x in enumerate(records)]

    def _answer(self, record: Record, labels: list[str], chances: list[float]) -> Answer:
        if self._kind in LABEL_TYPES:
            texts: Answer = {"tokens": record.tokens}
            if record.pair:
                texts["pair"] = record.pair.tokens
            if self._kind == SCORES:
                return texts | {"score": float(labels[0]) if labels else None}
            row = dict(zip(self.labels, chances, strict=True)) if labels else {}
            return texts | {"label": labels[0] if labels else None, "probabilities": row}
        answer = {"tokens": record.tokens, "tags": labels, "probabilities": chances}
        if self._kind == TAGS:
            return answer
        located = _with_offsets(record)
        return answer | {
            "spans": [_span(x, located, chances) for x in spans_of(self._kind, labels)]
        }

    def _layers(self, batch: TokenLists) -> Tensor:
        return Frozen(self._model.embed, batch, self._device)(batch)

    def __getstate__(self) -> NoReturn:
        raise TypeError("A task model is not for pickling. Keep its folder, and `load` that.")

    def __repr__(self) -> str:
        labels = f", with {len(self.labels)} labels" if self.labels else ""
        return f"<flash_elmo task model of {self.kind}{labels}>"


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
