"""From an input to a finished output, going on from an earlier attempt if asked."""

import json
import math
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..batches import CARRIED_ROWS
from ..checkpoints.assumed import OptionsUnknown
from ..checkpoints.sources import files_of, label
from ..files.destination import changes, publish, require_apart, require_unchanged
from ..files.lines import name_of
from ..formats.inputs import Input
from ..formats.outputs import writer_for
from ..formats.writer import Description, Writer
from ..layout import Layout
from ..progress import Progress
from ..settings import PRECISIONS
from ..text.targets import Targets
from .chunks import Chunk, choose_workers, chunks_of
from .embedding import Embedding, describe
from .models import ModelChoice, load_on_workers, unloading
from .runner import Runner, local_runner
from .tokenizing import Tokenizing, collect, spooled
from .workspace import Plan, Workspace, open_workspace, unfinished_plan

_FEW = 200  # tokens, which take less time than the import of a progress bar
_TOKENIZER = "tokenizer_version"
# An arithmetic's version is stored only after its first.
_VERSIONS = {f"{name}_version": f"flash-elmo's {name} arithmetic" for name in PRECISIONS}
_NAMES = {
    "input_sha256": "the input",
    "model_sha256": "the model's weights",
    **_VERSIONS,
    "warm_up": "the warm-up",
}
# These are stored only where they are used.
_OPTIONAL = "split_sentences", "unwrap", "words", "matrix", "warm_up", "residues", "max_uses"


@dataclass(frozen=True)
class Job:
    input: Input
    output: Path
    model: ModelChoice
    layers: str
    pool: str
    dtype: str
    targets: Targets | None = None  # whose uses alone are kept
    matrix: bool = False
    workers: int | None = None  # None to choose their number
    scheduler: str | None = None  # the address of a Dask cluster, to use in their place
    report: Callable[[str], None] = print  # given a line with each target's count

    def run(self, resume: bool, force: bool) -> None:
        kind = writer_for(self.output, self.matrix)
        require_apart([self.output], [self.input.path, *files_of(self.model.source)])
        kind.check_output(self.output, force or resume)
        with open_workspace(self.output, resume, force) as workspace, ExitStack() as ending:
            opened, chunks = self._runner(chunks_of(self.input.uncut(), self.input.is_protein))
            with unloading(), opened as runner:
                digest, tokens = self._tokenize(runner, chunks, workspace, kind)
                embedding = self._prepare(runner, workspace, kind, digest, tokens, resume, force)
                if embedding is None:
                    return
                ending.enter_context(_resumable(workspace))
                _embed(embedding, runner, tokens)
            embedding.writer.finish(len(tokens))
            kind.check_output(self.output, force)
            publish(embedding.writer.path, self.output, kind.FIRST_FILE)

    def _runner(
        self, chunks: Iterator[Chunk]
    ) -> tuple[AbstractContextManager[Runner | None], Iterator[Chunk]]:
        if self.scheduler:
            from .cluster import connect

            return connect(self.scheduler), chunks
        workers = self.workers
        if workers is None and self.model.gains_from_workers:
            workers, chunks = choose_workers(chunks)
        return local_runner(workers or 1), chunks

    def _tokenize(
        self,
        runner: Runner | None,
        chunks: Iterator[Chunk],
        workspace: Workspace,
        kind: type[Writer],
    ) -> tuple[str, list[int]]:
        """The input's hash, and how many tokens each part has. A new job stores its parts."""
        each = runner.in_order if runner else map
        tokenized = each(Tokenizing(self.input, self.targets, kind), chunks)
        plan = workspace.plan()
        with tempfile.TemporaryFile(dir=workspace.folder) as spool:
            digest, counts = collect(tokenized, None if plan else spool)
            for line in self.targets.report(counts.uses, counts.missed) if self.targets else ():
                self.report(line)
            if plan:
                return digest, plan.tokens
            if not (counts.tokens or self.targets):
                warnings.warn(f"{name_of(self.input.path)} has no tokens.", stacklevel=2)
            total: float = counts.tokens if self.model.gains_from_workers else math.inf
            if self.targets and self.targets.max_uses:
                total = sum(size for size, _ in spooled(spool, self.targets, counts))
            # Carried state must not depend on where a part ends.
            multiple = CARRIED_ROWS if self.model.stateful else 1
            return digest, workspace.store(spooled(spool, self.targets, counts), total, multiple)

    def _prepare(
        self,
        runner: Runner | None,
        workspace: Workspace,
        kind: type[Writer],
        digest: str,
        tokens: list[int],
        resume: bool,
        force: bool,
    ) -> Embedding | None:
        """Load the model and lay the output out. None if the finished output is there already."""
        try:
            model, (shape, about) = _load(self.model, runner, workspace)
        except OptionsUnknown:
            if not workspace.plan():
                raise
            # The job began with the published options assumed. Its hash will confirm them.
            assumed = replace(self.model, source=f"original,{self.model.source}")
            model, (shape, about) = _load(assumed, runner, workspace)
        layout = Layout(self.layers, self.pool, self.dtype, *shape)
        description, plan = self._description(digest, about), workspace.plan()
        if plan:
            before = plan.description
            require_unchanged(self.output, *_comparable(before, description), _NAMES)
            description = before | {"model": label(before["model"])}  # It may hold a URL's secrets.
        if resume and _is_same_output(_finished(kind, self.output), description):
            return None
        kind.check_output(self.output, force)
        writer = kind(workspace.folder, layout, description)
        parts = map(workspace.part, range(len(tokens)))
        if plan:
            writer.resume(parts)
        else:
            writer.start(parts)
            workspace.save_plan(Plan(description, tokens))
        return Embedding(model, about, workspace, writer)

    def _description(self, input_digest: str, about_model: Description) -> Description:
        source = self.input
        layout = {
            "offsets": source.offsets,
            "split_sentences": source.split_sentences,
            "unwrap": source.unwrap,
            **(self.targets.description() if self.targets else {}),
            "matrix": self.matrix,
        }
        optional = layout | {
            "warm_up": self.model.warm_up and json.dumps(self.model.warm_up, ensure_ascii=False),
            "residues": source.residues,
            **about_model,
        }
        if source.language and source.tokenizer_version > 1:
            optional[_TOKENIZER] = source.tokenizer_version
        return {
            "format_version": 4 if self.targets else 2 if any(layout.values()) else 1,
            "model": label(self.model.source),
            "model_sha256": about_model["model_sha256"],
            "input_sha256": input_digest,
            "input_format": source.kind(),
            "tokenize": source.language or "none",
            "layers": self.layers,
            "pool": self.pool,
            "dtype": self.dtype,
            "stateful": self.model.stateful,
            "precision": about_model["precision"],
            "backend": self.model.backend,
            "device": self.model.device.partition(":")[0],
        } | {name: value for name, value in optional.items() if value}


def description_to_resume(output: Path, matrix: bool, force: bool) -> Description:
    """That of the unfinished job, or else of the finished one. It is empty if there is neither."""
    kind = writer_for(output, matrix)
    kind.check_output(output, force=True)
    if plan := unfinished_plan(output):
        return plan.description
    return {} if force else _finished(kind, output)


def _load(
    choice: ModelChoice, runner: Runner | None, workspace: Workspace
) -> tuple[ModelChoice, tuple[tuple[int, int], Description]]:
    if runner:
        return load_on_workers(runner, choice, workspace.folder, describe)
    return choice, describe(choice)


def _finished(kind: type[Writer], output: Path) -> Description:
    try:
        return kind.read_description(output)
    except (OSError, ValueError):
        return {}


def _comparable(
    before: Description, now: Description, *ignored: str
) -> tuple[Description, Description]:
    """A model is known by its weights, so its name may change. An older format's job goes on in
    that format, which may have no room for the targets.
    """
    ignored += "model", "format_version"
    if "words" in before and "targets" not in before and now.get("targets") == "words":
        ignored += "targets", "targets_language"
    before, now = ({k: x for k, x in found.items() if k not in ignored} for found in (before, now))
    return before, now


def _is_same_output(found: Description, wanted: Description) -> bool:
    """A whole output mixes no versions, and the input's digest covers its tokens."""
    own = {key: x for key, x in found.items() if key in wanted or key in _OPTIONAL}  # not a user's
    return not changes(*_comparable(own, wanted, _TOKENIZER, *_VERSIONS), _NAMES)


def _embed(embedding: Embedding, runner: Runner | None, tokens: list[int]) -> None:
    todo = [number for number in range(len(tokens)) if not embedding.workspace.is_done(number)]
    done = sum(tokens) - sum(tokens[number] for number in todo)
    with Progress(sum(tokens) > _FEW, "tokens", sum(tokens), initial=done) as progress:
        if runner:
            embedding.run_on(runner, todo, lambda number: progress.advance(tokens[number]))
        else:
            embedding.run_here(todo, progress)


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
