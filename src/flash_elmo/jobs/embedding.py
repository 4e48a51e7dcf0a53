"""`embed`'s second pass, which runs the model on the parts and writes their vectors."""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..files.atomic import durable
from ..formats.writer import Arrays, Description, Part, Writer
from ..progress import HIDDEN, Progress
from ..settings import ARITHMETIC_VERSIONS
from .models import ModelChoice, loaded
from .runner import Runner
from .workspace import Workspace


def describe(choice: ModelChoice) -> tuple[tuple[int, int], Description]:
    """The model's shape, and what an output says of the model."""
    model = loaded(choice)
    about: Description = {"model_sha256": model.sha256, "precision": model.precision}
    if (version := ARITHMETIC_VERSIONS[model.precision]) > 1:  # The first is not written down.
        about[f"{model.precision}_version"] = version
    return model.shape, about


@dataclass(frozen=True)
class Embedding:
    choice: ModelChoice
    about_model: Description  # as `describe` gave it
    workspace: Workspace
    writer: Writer

    def run_here(self, todo: list[int], progress: Progress) -> None:
        model, depth = loaded(self.choice), self.writer.layout.lstm_layers
        if self.choice.stateful and todo and (saved := self.workspace.state_before(todo[0])):
            # An earlier release saved every layer's state.
            model.carried = (saved[0][:depth], saved[1][:depth]) if depth else None
        for number in todo:
            part = self.workspace.part(number)
            self.writer.write(part, self._arrays(part, progress))
            self.workspace.mark_done(number, model.carried)

    def run_on(self, runner: Runner, todo: list[int], on_done: Callable[[int], None]) -> None:
        # Machines that write into one file over NFS can undo each other's writes to a shared page.
        is_relayed = self.writer.SHARES_ONE_FILE and not runner.is_local
        for number, relay in runner.as_finished(self._relay if is_relayed else self._write, todo):
            if relay:
                part = self.workspace.part(number)
                self.writer.write(part, self._relayed(part, relay))
                relay.unlink()
            self.workspace.mark_done(number, None)
            on_done(number)

    def _write(self, number: int) -> tuple[int, Path | None]:
        part = self._part_on_worker(number)
        self.writer.write(part, self._arrays(part))
        return number, None

    def _relay(self, number: int) -> tuple[int, Path | None]:
        """Leave the part's vectors in a file of their own, for the parent to put in place."""
        part = self._part_on_worker(number)
        path = self.workspace.folder / f"{secrets.token_hex(8)}.relay"
        with durable(path) as file:
            for i, array in self._arrays(part):
                file.writelines([i.to_bytes(8, "little"), array.data])
        return number, path

    def _relayed(self, part: Part, path: Path) -> Arrays:
        layout = self.writer.layout
        with path.open("rb") as file:
            for _ in part.records:
                i = int.from_bytes(file.read(8), "little")
                shape = layout.shape(part.records[i].size)
                data = file.read(math.prod(shape) * layout.stored_type.itemsize)
                yield i, np.frombuffer(data, layout.stored_type).reshape(shape)

    def _part_on_worker(self, number: int) -> Part:
        if not (folder := self.workspace.folder).is_dir():
            raise FileNotFoundError(
                f"A worker cannot see {folder}. Put the output on a shared file system."
            )
        _, own = describe(self.choice)
        if own["model_sha256"] != self.about_model["model_sha256"]:
            raise ValueError(f"{self.writer.description['model']} differs between the workers.")
        if own != self.about_model:
            raise ValueError("The workers differ in their precision or release of flash-elmo.")
        return self.workspace.part(number)

    def _arrays(self, part: Part, progress: Progress = HIDDEN) -> Arrays:
        layout, sentences = self.writer.layout, [record.tokens for record in part.records]
        for i, vectors in loaded(self.choice).embed_each(sentences, layout):
            places = part.records[i].places
            yield i, vectors if places is None else vectors.take(places, axis=-2)
            progress.advance(len(sentences[i]))
            del vectors  # A long record's vectors must not outlive its batch.
