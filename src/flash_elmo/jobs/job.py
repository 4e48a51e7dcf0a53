"""From an input to a finished output, going on from an earlier attempt if asked."""

import hashlib
import json
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..batches import CARRIED_ROWS
from ..checkpoints.sources import files_of, label
from ..files.destination import publish, require_apart
from ..files.lines import Record, name_of, peek
from ..formats.inputs import Input
from ..formats.outputs import writer_for
from ..formats.writer import Description, Entry, Writer
from ..layout import Layout
from ..progress import Progress
from ..settings import PRECISIONS
from ..text.chosen import ChosenWords
from ..text.tokens import VERSION, stored_version
from .runner import ModelChoice, ModelFacts, Runner
from .workspace import Plan, Workspace, open_workspace, unfinished_plan

_FEW = 200  # records or tokens, which take less time than the import of a progress bar
_TOKENIZER = "tokenizer_version"
# An arithmetic's version is stored only after its first.
_VERSIONS = {f"{name}_version": f"flash-elmo's {name} arithmetic" for name in PRECISIONS}
_NAMES = {
    "input_sha256": "the input",
    "model_sha256": "the model's weights",
    **_VERSIONS,
    "warm_up": "the warm-up",
}
_OPTIONAL = "split_sentences", "unwrap", "words", "matrix", "warm_up"  # stored only where used


@dataclass(frozen=True)
class Job:
    input: Input
    output: Path
    model: ModelChoice
    layers: str
    pool: str
    dtype: str
    words: tuple[str, ...] = ()  # whose vectors alone are kept
    matrix: bool = False

    def run(self, runner: Runner, resume: bool, force: bool) -> None:
        kind = writer_for(self.output, self.matrix)
        require_apart([self.output], [self.input.path, *files_of(self.model.source)])
        kind.check_output(self.output, force or resume)
        with open_workspace(self.output, resume, force) as workspace:
            plan, finished = workspace.plan(), _finished(kind, self.output) if resume else {}
            # All of the input is read first, so that a bad line is found before any work is done.
            digest = hashlib.sha256()
            records = self._records(kind, digest.update)
            if plan:
                deque(records, maxlen=0)
                tokens = plan.tokens
            else:
                # Carried state must not depend on where a part ends.
                tokens = workspace.store(records, CARRIED_ROWS if self.model.stateful else 1)
            if not any(tokens):
                missing = "use of --word" if self.words else "tokens"
                warnings.warn(f"{name_of(self.input.path)} has no {missing}.", stacklevel=2)
            facts = runner.facts()
            layout = Layout(self.layers, self.pool, self.dtype, facts.depth, facts.width)
            description = self._description(digest.hexdigest(), facts)
            if plan:
                self._check_unchanged(plan.description, description)
            if finished and _is_same_output(finished, description):
                return
            kind.check_output(self.output, force)
            writer = kind(workspace.folder, layout, plan.description if plan else description)
            if not plan:
                writer.start(map(workspace.part, range(len(tokens))))
                workspace.save_plan(Plan(description, tokens))
            with _resumable(workspace):
                _complete(workspace, writer, runner, tokens)
                kind.check_output(self.output, force)
                publish(writer.path, self.output, kind.FIRST_FILE)

    def _records(
        self, kind: type[Writer], add_to_digest: Callable[[bytes], None]
    ) -> Iterator[Entry]:
        chosen = ChosenWords(self.words)
        for record in _read(self.input):
            places = chosen.places(record.tokens) if self.words else None
            if places == []:
                continue
            kind.check_key(record.key)
            add_to_digest(json.dumps(record[:2]).encode())
            if offsets := record.offsets:
                offsets = [(record.start + start, record.start + end) for start, end in offsets]
                add_to_digest(json.dumps(offsets).encode())
            yield Entry(record.key, record.tokens, offsets, places)
        if not self.input.language:
            chosen.warn_of_missed()

    def _description(self, input_digest: str, facts: ModelFacts) -> Description:
        source = self.input
        layout = {
            "offsets": source.offsets,
            "split_sentences": source.split_sentences,
            "unwrap": source.unwrap,
            "words": " ".join(ChosenWords(self.words).words),
            "matrix": self.matrix,
        }
        version = facts.arithmetic_version
        optional = layout | {
            "warm_up": self.model.warm_up and json.dumps(self.model.warm_up, ensure_ascii=False),
            f"{facts.precision}_version": version > 1 and version,
        }
        if source.language and source.tokenizer_version > 1:
            optional[_TOKENIZER] = source.tokenizer_version
        return {
            "format_version": 2 if any(layout.values()) else 1,
            "model": label(self.model.source),
            "model_sha256": facts.digest,
            "input_sha256": input_digest,
            "input_format": source.kind(),
            "tokenize": source.language or "none",
            "layers": self.layers,
            "pool": self.pool,
            "dtype": self.dtype,
            "stateful": self.model.stateful,
            "precision": facts.precision,
            "backend": self.model.backend,
            "device": self.model.device.partition(":")[0],
        } | {name: value for name, value in optional.items() if value}

    def _check_unchanged(self, before: Description, now: Description) -> None:
        if changes := _changes(before, now):
            raise ValueError(
                f"Cannot resume {self.output}. Changed since it began: {', '.join(changes)}. "
                "Put that back, or start again with --force in place of --resume."
            )


def tokenizer_to_resume(output: Path, matrix: bool, force: bool) -> int:
    """What was begun keeps the rules that cut its input and its warm-up."""
    kind = writer_for(output, matrix)
    kind.check_output(output, force=True)
    if plan := unfinished_plan(output):
        return stored_version(plan.description, output)
    finished = {} if force else _finished(kind, output)
    return stored_version(finished, output) if finished else VERSION


def _finished(kind: type[Writer], output: Path) -> Description:
    try:
        return kind.read_description(output)
    except (OSError, ValueError):
        return {}


def _read(source: Input) -> Iterator[Record]:
    records = source.records()
    yield from islice(records, _FEW)
    more, records = peek(records, 1)
    shown = {"desc": "Reading", "initial": _FEW, "delay": 2, "leave": False}
    with Progress(bool(more), "records", None, **shown) as progress:
        yield from progress.over(records)


def _is_same_output(found: Description, wanted: Description) -> bool:
    """A whole output mixes no versions, and the input's digest covers its tokens."""
    versions = {key: wanted.get(key) for key in ("format_version", _TOKENIZER, *_VERSIONS)}
    return not _changes(found | versions, wanted)


def _changes(before: Description, now: Description) -> list[str]:
    """A model is known by its weights, so its name may change."""
    return [
        _NAMES.get(key) or f"{key} (it was {before.get(key)})"
        for key in now | {key: None for key in before if key in _OPTIONAL or key in _VERSIONS}
        if key != "model" and before.get(key) != now.get(key)
    ]


def _complete(workspace: Workspace, writer: Writer, runner: Runner, tokens: list[int]) -> None:
    todo = {number: count for number, count in enumerate(tokens) if not workspace.is_done(number)}
    done = sum(tokens) - sum(todo.values())
    with Progress(sum(tokens) > _FEW, "tokens", sum(tokens), initial=done) as progress:
        runner.run(workspace, writer, todo, progress.advance)
    writer.finish(len(tokens))


@contextmanager
def _resumable(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if workspace.plan():
            warnings.warn(
                f"The work so far is kept in {workspace.folder.parent}. Add --resume to finish it.",
                stacklevel=2,
            )
        raise
