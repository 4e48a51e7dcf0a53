"""The runs, each of which leaves its result in a file and is not made again."""

import functools
import hashlib
import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from sklearn.linear_model import LogisticRegression

from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.files.atomic import replacing
from flash_elmo.formats.inputs import Input
from flash_elmo.settings import DEFAULT_MODEL, Settings
from flash_elmo.transfer.bilms import Frozen
from flash_elmo.transfer.fitting import evaluate, fit_changing, fit_heads
from flash_elmo.transfer.labelled import Example, read_labelled, texts_of
from flash_elmo.transfer.options import FitOptions
from flash_elmo.transfer.tasks import Task, read_tasks
from flash_elmo.transfer.word_vectors import read_word_vectors

from . import vectors
from .vectors import BOTH, MINI

CPU = torch.device("cpu")
SEEDS = (0, 1, 2)
POS, TREC, SICK = "EWT tags", "TREC-6", "SICK"
TASKS = {  # training, development and test
    POS: ("ewt/dev.conllu", None, "ewt/test.conllu"),
    "WNUT17": ("wnut17/train.conll", "wnut17/dev.conll", "wnut17/test.conll"),
    TREC: ("trec6/train.tsv", None, "trec6/test.tsv"),
    "SST-5": ("sst5/train.tsv", "sst5/dev.tsv", "sst5/test.tsv"),
    SICK: ("sick/train.tsv", "sick/dev.tsv", "sick/test.tsv"),
}
_READING = {SICK: {"language": "en", "text_column": "premise", "pair_column": "hypothesis"}}
WITH_TAGS = f"with {POS}"
RECIPES = {
    "`--mix-l2 0.001`": {"mix_l2": 0.001},
    "`--at-output`": {"at_output": True},
    "`--fine-tune`": {"fine_tune": True},
    "`--ulmfit`": {"ulmfit": True},
    "`--lm-loss 0.5`": {"lm_loss": 0.5},
    "`--span-objective`": {"span_objective": True},
    WITH_TAGS: {},
}
_EPOCHS = {POS: 8, "WNUT17": 8, TREC: 6, "SST-5": 4, SICK: 6}
_CANDIDATES = FitOptions(hidden=64), FitOptions(hidden=64, dropout=0.5, learning_rate=0.01)
_CUT_EPOCHS = 12  # with a share of the labels


class Study(NamedTuple):
    data: Path
    folder: Path
    limit: int | None  # of the examples in each file, for a rehearsal

    @property
    def word2vec(self) -> Path:
        return self.folder / "word2vec.bin"

    def scores(self, task: str, given: str, share: float = 1, recipe: str = "") -> list[float]:
        """The test score of each seed, with the settings that do best on the development set."""
        epochs = _EPOCHS[task] if share == 1 else _CUT_EPOCHS
        candidates = [x._replace(epochs=epochs, **RECIPES.get(recipe, {})) for x in _CANDIDATES]
        run = functools.partial(self._run, task, given, share, recipe)
        best = max(candidates, key=lambda options: run(options)["dev"])
        return [run(best._replace(seed=s))["test"] for s in SEEDS]

    def probes(self) -> list[float]:
        """The test accuracy of a linear classifier of the tags, on each layer alone."""

        def measure() -> list[float]:
            (task, test), bilm = self._examples(POS), self._frozen(POS, MINI)
            (x, y), dev, final = (
                (bilm([e.tokens for e in some]).numpy(), [t for e in some for t in e.labels])
                for some in (task.train, task.dev, test)
            )
            found = []
            for i, layer in enumerate(x):
                fits = [LogisticRegression(C=c, max_iter=300).fit(layer, y) for c in (0.1, 1)]
                best = max(fits, key=lambda probe, i=i: probe.score(dev[0][i], dev[1]))
                found.append(best.score(final[0][i], final[1]))
            return found

        return self._kept("probes", measure)

    def core_minutes(self) -> float:
        """Of all the runs that are kept."""
        return sum(json.loads(x.read_text())["seconds"] for x in self.folder.glob("*.json")) / 60

    def _run(self, name: str, given: str, share: float, recipe: str, options: FitOptions) -> dict:
        def measure() -> dict[str, float]:
            task, test = self._examples(name)
            count = max(2, round(share * len(task.train)))
            task = task._replace(train=random.Random(options.seed).sample(task.train, count))
            sized = options.sized_for(count)
            if recipe == WITH_TAGS or sized.adapts or sized.fine_tunes(1):
                tasks = [task, self._examples(POS)[0]] if recipe == WITH_TAGS else [task]
                weights, softmax = read_with_softmax(DEFAULT_MODEL)
                fitted, model = fit_changing(tasks, weights, softmax, sized, CPU, Settings(), len)
                bilm = Frozen(model.embed, texts_of(test), CPU)
            else:
                joined = read_word_vectors(self.word2vec) if given == BOTH else None
                bilm = self._frozen(name, MINI if joined else given)
                fitted = fit_heads([task], bilm, sized, say=len, vectors=joined)
            return {"dev": fitted.scores[0], "test": evaluate(fitted.heads[0], bilm, test)}

        return self._kept(repr((name, given, options, float(share), recipe)), measure)

    def _kept(self, key: str, measure: Callable[[], object]) -> Any:
        file = self.folder / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
        if not file.exists():
            start, result = time.process_time(), measure()
            kept = {"key": key, "result": result, "seconds": time.process_time() - start}
            with replacing(file) as out:
                out.write(json.dumps(kept).encode())
        return json.loads(file.read_text())["result"]

    def _examples(self, name: str) -> tuple[Task, list[Example]]:
        reading = _READING.get(name, {})
        train, dev, test = (file and Input(self.data / file, **reading) for file in TASKS[name])
        task, some = read_tasks([(train, dev)])[0], slice(self.limit)
        return Task(task.kind, task.train[some], task.dev[some]), read_labelled(test).examples[some]

    @functools.lru_cache(maxsize=2)  # noqa: B019
    def _frozen(self, name: str, given: str) -> Frozen:
        task, test = self._examples(name)
        examples = task.train + task.dev + test
        embed = vectors.embedder(given, self.word2vec)
        return Frozen(embed, texts_of(examples), CPU)
