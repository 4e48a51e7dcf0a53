"""Embeds a job's parts in this process."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

from ..backends import INT8_VERSION, Settings, usable_device
from ..checkpoints.sources import read_model
from ..engine import Engine, open_engine
from ..formats.writer import Arrays, Part, Writer
from ..weights import digest
from .workspace import Workspace

Report = Callable[[int], object]  # told of each further number of tokens embedded


class ModelChoice(NamedTuple):
    """The arguments of `load`, the layers that are wanted, and the sentences to warm up on."""

    source: str
    device: str
    stateful: bool
    precision: str
    backend: str
    layers: str = "all"
    warm_up: tuple[tuple[str, ...], ...] = ()


class ModelFacts(NamedTuple):
    digest: str
    depth: int
    width: int
    int8_version: int = INT8_VERSION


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
        states = self._loaded[0].states
        if self._choice.stateful and todo and (saved := workspace.state_before(min(todo))):
            depth = len(self._loaded[0].stack.zero[0])  # an earlier release saved every layer's
            states.carried = (saved[0][:depth], saved[1][:depth]) if depth else None
        for number in todo:
            self.write(workspace.part(number), writer, report)
            workspace.mark_done(number, states.carried)

    def write(self, part: Part, writer: Writer, report: Report = lambda _: None) -> None:
        def arrays() -> Arrays:
            for i, vectors in self._loaded[0].embed_each([x.tokens for x in part.records]):
                places = part.records[i].places
                yield i, writer.layout.apply(vectors if places is None else vectors[:, places])
                report(vectors.shape[1])
                del vectors  # a long record's must not outlive its batch

        writer.write(part, arrays())

    @cached_property
    def _loaded(self) -> tuple[Engine, ModelFacts]:
        source, device, stateful, precision, backend, layers, warm_up = self._choice
        settings, place = Settings(precision, backend), usable_device(device)
        weights = read_model(source)
        facts = ModelFacts(digest(weights), *weights.output_shape())
        engine = open_engine(weights.for_layers(layers), place, settings, stateful)
        if warm_up:
            engine.warm_up(list(map(list, warm_up)))
        return engine, facts
