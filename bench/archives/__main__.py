"""Times the tagger and BiDAF at the published size, on plain AllenNLP and with flash-elmo inside.

    python -m bench.archives TEXT

TEXT has one tokenised sentence a line. It needs the real AllenNLP: see docs/migrating.md.
"""

import argparse
import contextlib
import json
import logging
import time
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

import flash_elmo
from flash_elmo.checkpoints import seeded
from flash_elmo.modules.character_encoder import _ElmoCharacterEncoder

from . import plain
from .tasks import Json, tasks

_FOLDER = Path("build/archives").absolute()
_PASSAGE_WORDS = 120  # about as in SQuAD
_ANSWERS = {"tagger": "tags", "bidaf": "best_span"}


def prepare() -> None:
    """Each model takes one step of training, which is enough for AllenNLP to save it."""
    from allennlp.commands.train import train_model_from_file

    plain.write_pipeline(_FOLDER)
    files = seeded.write(_FOLDER / "elmo", seeded.PUBLISHED["original"])
    for name in _ANSWERS:
        config = tasks(*files)[name].write(_FOLDER / name)
        once = json.dumps({"trainer.num_epochs": 1, "trainer.checkpointer": None})
        train_model_from_file(config, _FOLDER / name / "out", overrides=once)
    (_FOLDER / "ready").touch()


def workloads(lines: list[str]) -> dict[tuple[str, str], list[list[Json]]]:
    """Each row of the table, and its batches."""
    words = " ".join(lines).split()
    questions = [
        {
            "passage": " ".join(words[at : at + _PASSAGE_WORDS]),
            "question": " ".join(words[at + _PASSAGE_WORDS :][:10]),
        }
        for at in range(0, 8 * _PASSAGE_WORDS, _PASSAGE_WORDS)
    ]
    sentences = [{"sentence": line} for line in lines]
    return {
        ("tagger", "one sentence at a time"): [[x] for x in sentences[:8]],
        ("tagger", "a batch of 32 sentences"): [sentences[:32]],
        ("bidaf", "one question at a time"): [[x] for x in questions[:2]],
        ("bidaf", "a batch of 8 questions"): [questions],
    }


def predictors(accelerated: bool = False) -> dict[str, Any]:
    from allennlp.predictors import Predictor

    found = {}
    for name, kind in ("tagger", "sentence_tagger"), ("bidaf", "reading_comprehension"):
        found[name] = Predictor.from_path(_FOLDER / name / "out", kind, import_plugins=False)
        for layer in found[name]._model.modules():
            if isinstance(layer, _ElmoCharacterEncoder):  # no word is remembered between rounds
                layer._settings = replace(layer._settings, cache_mb=0)
        if accelerated:
            flash_elmo.accelerate(found[name]._model)
        found[name].predict_json({"sentence": "Hi", "passage": "Hi there", "question": "Who"})
    return found


def timed(predictor: Any, batches: list[list[Json]], answer: str) -> tuple[float, list[Any]]:
    start = time.perf_counter()
    results = [x[answer] for batch in batches for x in predictor.predict_batch_json(batch)]
    return time.perf_counter() - start, results


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.archives", description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--rounds", type=int, default=2, help="the fastest one counts")
    args = parser.parse_args()
    rows = workloads([line for line in args.text.read_text("utf-8").splitlines() if line.strip()])
    warnings.simplefilter("ignore")
    plain.import_allennlp()
    for package in "tagging", "rc":
        import_module(f"allennlp_models.{package}")
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(_FOLDER):
        if not Path("ready").exists():
            prepare()
        logging.disable(logging.WARNING)
        contenders = [predictors()]
        import_module("flash_elmo.compat.real_elmo").replace_elmo()
        contenders += [predictors(), predictors(accelerated=True)]
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| model | work | AllenNLP's seconds | with `--real` | and `accelerate` | same answers |")
    print("|---|---|--:|--:|--:|---|")
    for (name, work), batches in rows.items() if args.rounds else ():
        rounds = [
            [timed(each[name], batches, _ANSWERS[name]) for each in contenders]
            for _ in range(args.rounds)
        ]
        theirs, *ours = (min(seconds for seconds, _ in own) for own in zip(*rounds, strict=True))
        same = all(answers == results[0][1] for results in rounds for _, answers in results)
        ratios = " | ".join(f"{theirs / seconds:.1f}" for seconds in ours)
        print(
            f"| {name} | {work} | {theirs:.1f} | {ratios} | {'yes' if same else 'no'} |", flush=True
        )


if __name__ == "__main__":
    main()
