"""A whole run: read the corpus, then train, report and save until the epochs are done."""

import math
import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import detached
from ..backends import Settings, placed
from ..checkpoints.softmax import Softmax
from ..checkpoints.writer import options_of, require_exportable
from ..files.destination import in_place, require_room, require_unchanged
from ..formats.inputs import Input
from ..language.scoring import Score
from ..model import Model
from ..progress import HIDDEN, Progress
from ..weights import Weights, map_tensors, tensors_of
from . import model_folder
from .initial import softmax_for
from .out_folder import MODEL, STATE
from .reading import read_text
from .recipe import Recipe, rates
from .team import Team
from .trainer import Trainer

_INTERIM_SENTENCES = 500  # of the held-out text, for each report but the last
_FEWEST_TOKENS = 2000  # held out: with fewer, a few rare words decide the perplexity
_HASHED = {name: name for name in ("the corpus", "the first model")}


@dataclass(frozen=True)
class Run:
    out: Path
    recipe: Recipe
    epochs: float
    team: Team
    adapting: bool = False  # whether the weights are trained ones
    dtype: str = "float32"
    save_minutes: float = 10
    resume: bool = False
    force: bool = False

    def train(
        self,
        weights: Weights,
        softmax: Softmax | None,
        files: list[Input],
        held_out_file: Input | None,
    ) -> None:
        require_exportable(weights)
        self.team.own_rows(self.recipe.batch_size)
        with self._folder():
            saved = model_folder.earlier_state(self.out, self.resume, self.force)
            corpus, held_out, version = read_text(
                files, held_out_file, self.out, saved, self.team.rank == 0
            )
            identity = {"the corpus": corpus.checksum, "the first model": self._checksum(weights)}
            identity |= {f"--{k.replace('_', '-')}": v for k, v in self.recipe._asdict().items()}
            width = len(weights.encoder.projection.bias)
            head = softmax_for(corpus, self.recipe.vocabulary, width, softmax)
            trainer = Trainer(weights, head, corpus, self.recipe, self.team)
            if saved:
                require_unchanged(self.out, saved["identity"], identity, _HASHED)
                trainer.load_state_dict(saved)
            # The weights, a moment for each, and the model's own files.
            size = sum(p.numel() for p in trainer.network.parameters()) * (
                8 + np.dtype(self.dtype).itemsize
            )
            if self.team.rank == 0 and not saved:
                require_room(self.out, size)
            del saved
            steps = math.ceil(self.epochs * len(corpus.tokens) / self.recipe.step_tokens)
            self._say(
                f"{len(corpus.tokens):,} tokens with marks, {len(head.vocabulary):,} words, "
                f"{sum(p.numel() for p in trainer.network.parameters()):,} parameters"
            )
            if self.adapting:
                self._report_start(weights, head if softmax else None, held_out)
            about = {"identity": identity, "tokenizer_version": version}
            self._loop(trainer, steps, self.adapting and softmax is None, about, held_out)

    @contextmanager
    def _folder(self) -> Iterator[None]:
        """A new folder goes again if the run fails before it has saved anything."""
        is_new = not self.out.exists()
        try:
            self.out.mkdir(parents=True, exist_ok=True)
            with in_place(self.out, (STATE, *MODEL)) if self.team.rank == 0 else nullcontext():
                yield
        finally:
            if is_new and self.team.size == 1:
                with suppress(OSError):
                    self.out.rmdir()

    def _loop(
        self,
        trainer: Trainer,
        steps: int,
        head_first: bool,
        about: dict[str, Any],
        held_out: list[list[str]],
    ) -> None:
        tokens, due = self.recipe.step_tokens, time.monotonic() + 60 * self.save_minutes
        drawing = {"initial": min(trainer.step, steps) * tokens, "unit_scale": True}
        with Progress(
            self.team.rank == 0, "tokens", steps * tokens, mininterval=1, **drawing
        ) as bar:
            while trainer.step < steps:
                loss = trainer.advance(*rates(trainer.step, steps, head_first))
                bar.note(f"sampled loss {loss:.2f}")
                bar.advance(tokens)
                if any(self.team.summed(time.monotonic() >= due)) and trainer.step < steps:
                    self._save(trainer, about)
                    self._report(trainer, steps, held_out[:_INTERIM_SENTENCES], bar)
                    due = time.monotonic() + 60 * self.save_minutes
        self._save(trainer, about)
        self._report(trainer, steps, held_out)

    def _save(self, trainer: Trainer, about: dict[str, Any]) -> None:
        state = trainer.state_dict()
        if self.team.rank == 0:
            model_folder.write_state(self.out, about | state)
            model_folder.export(
                self.out, trainer.network.weights, trainer.network.softmax, self.dtype
            )

    def _report(
        self, trainer: Trainer, steps: int, held_out: list[list[str]], bar: Progress = HIDDEN
    ) -> None:
        line = f"step {trainer.step:,} of {steps:,} saved"
        if held_out:
            line += self._perplexity(trainer.network.weights, trainer.network.softmax, held_out)
        self._say(line, bar)

    def _report_start(
        self, weights: Weights, head: Softmax | None, held_out: list[list[str]]
    ) -> None:
        """The head has the new words already, so it makes the same predictions as later ones."""
        if (tokens := sum(map(len, held_out))) < _FEWEST_TOKENS and self.team.rank == 0:
            warnings.warn(
                f"Only {tokens:,} tokens are held out, too few to tell whether adapting helps. "
                f"Give --heldout a file of at least {_FEWEST_TOKENS:,}.",
                stacklevel=2,
            )
        if head and held_out:
            self._say("before adapting" + self._perplexity(weights, head, held_out))

    def _perplexity(self, weights: Weights, head: Softmax, held_out: list[list[str]]) -> str:
        device = self.team.device
        weights, head = map_tensors(detached, (weights, head))
        model = Model("the model in training", placed(weights, device), Settings(), True, head)
        own = model.total_score(held_out[self.team.rank :: self.team.size])
        forward, backward, count = self.team.summed(*own[:3])
        both = Score(forward, backward, int(count)).perplexities()
        return (
            f"; perplexity of {len(held_out):,} held-out sentences: "
            f"{both[0]:.1f} forward, {both[1]:.1f} backward"
        )

    def _checksum(self, weights: Weights) -> int:
        """Fresh weights are known by their shape, since torch's random numbers may change."""
        total = zlib.crc32(repr(options_of(weights)).encode())
        for array in tensors_of(weights) if self.adapting else ():
            total = zlib.crc32(array.tobytes(), total)
        return total

    def _say(self, line: str, bar: Progress = HIDDEN) -> None:
        if self.team.rank == 0:
            bar.print(line)
