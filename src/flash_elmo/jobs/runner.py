"""Embeds a job's parts in this process."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..formats.writer import Arrays, Part, Writer
from ..model import Model, load
from ..settings import ARITHMETIC_VERSIONS
from .workspace import Workspace

Report = Callable[[int], object]  # told of each further number of tokens embedded


class ModelChoice(NamedTuple):
    """The arguments of `load`, and the sentences to warm up on."""

    source: str
    device: str
    stateful: bool
    precision: str | None
    backend: str
    warm_up: tuple[tuple[str, ...], ...] = ()


class ModelFacts(NamedTuple):
    digest: str
    depth: int
    width: int
    precision: str
    arithmetic_version: int


class Runner(Protocol):
    def facts(self) -> ModelFacts: ...

    def run(
        self, workspace: Workspace, writer: Writer, todo: dict[int, int], report: Report
    ) -> None:
        """Write each part that `todo` gives the number and tokens of, and mark it done."""


class LocalRunner:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice = choice
        self._loaded: tuple[Model, ModelFacts] | None = None

    def facts(self) -> ModelFacts:
        return self._load()[1]

    def run(
        self, workspace: Workspace, writer: Writer, todo: dict[int, int], report: Report
    ) -> None:
        model, depth = self._load()[0], writer.layout.lstm_layers
        if self._choice.stateful and todo and (saved := workspace.state_before(min(todo))):
            # An earlier release saved every layer's.
            model.carried = (saved[0][:depth], saved[1][:depth]) if depth else None
        for number in todo:
            self.write(workspace.part(number), writer, report)
            workspace.mark_done(number, model.carried)

    def write(self, part: Part, writer: Writer, report: Report = lambda _: None) -> None:
        def arrays() -> Arrays:
            sentences = [record.tokens for record in part.records]
            for i, vectors in self._load()[0].embed_each(sentences, writer.layout):
                places = part.records[i].places
                yield i, writer.layout.apply(vectors if places is None else vectors[:, places])
                report(vectors.shape[1])
                del vectors  # a long record's must not outlive its batch

        writer.write(part, arrays())

    def _load(self) -> tuple[Model, ModelFacts]:
        if self._loaded is None:
            choice = self._choice
            model = load(
                choice.source,
                choice.device,
                choice.stateful,
                choice.precision,
                choice.backend,
                softmax=False,
                sha256=True,
            )
            model.warm_up(choice.warm_up)
            version = ARITHMETIC_VERSIONS[model.precision]
            assert model.sha256
            self._loaded = model, ModelFacts(model.sha256, *model.shape, model.precision, version)
        return self._loaded
