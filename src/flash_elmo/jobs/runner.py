"""Embeds a job's parts in this process."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

from ..formats.writer import Arrays, Part, Writer
from ..model import Model, load
from ..weights import digest
from .workspace import Workspace

Report = Callable[[int], object]  # told of each further number of tokens embedded


class ModelChoice(NamedTuple):
    """The arguments of `load`."""

    source: str
    device: str
    stateful: bool
    precision: str
    backend: str


class ModelFacts(NamedTuple):
    digest: str
    depth: int
    width: int


class Runner(Protocol):
    def facts(self) -> ModelFacts: ...

    def run(
        self, workspace: Workspace, writer: Writer, todo: dict[int, int], report: Report
    ) -> None:
        """Write each part that `todo` gives the number and tokens of, and mark it done."""


class LocalRunner:
    def __init__(self, choice: ModelChoice) -> None:
        self._choice = choice

    def facts(self) -> ModelFacts:
        return self._loaded[1]

    def run(
        self, workspace: Workspace, writer: Writer, todo: dict[int, int], report: Report
    ) -> None:
        model = self._loaded[0]
        if self._choice.stateful and todo:
            model._carried = workspace.state_before(min(todo))
        for number in todo:
            self.write(workspace.part(number), writer, report)
            workspace.mark_done(number, model._carried)

    def write(self, part: Part, writer: Writer, report: Report = lambda _: None) -> None:
        def arrays() -> Arrays:
            for i, vectors in self._loaded[0]._embed_each([tokens for _, tokens in part.records]):
                yield i, writer.layout.apply(vectors)
                report(vectors.shape[1])
                del vectors  # a long record's must not outlive its batch

        writer.write(part, arrays())

    @cached_property
    def _loaded(self) -> tuple[Model, ModelFacts]:
        model = load(*self._choice)
        assert model._weights is not None
        depth, _, width = model.embed([[]])[0].shape
        model.warm_up([])  # forgets any state that the line above left
        facts = ModelFacts(digest(model._weights), depth, width)
        model._drop_unpacked_weights()
        return model, facts
