"""Run as a script: `train` on AllenNLP's own ELMo, or `predict` on whichever is installed."""

import json
import sys
from pathlib import Path

import torch

from bench.archives import plain
from bench.archives.tasks import tasks


def train():
    plain.write_pipeline(Path())
    from allennlp.commands.train import train_model_from_file

    predictors = {}
    for name, task in tasks(Path("elmo/options.json"), Path("elmo/weights.hdf5")).items():
        train_model_from_file(task.write(Path(name)), Path(name, "out"))
        predictors[name] = task.predictor, task.inputs
    Path("predictors.json").write_text(json.dumps(predictors))


def predict(prepare=lambda model: None):
    from allennlp.predictors import Predictor

    results = {}
    for name, (kind, inputs) in json.loads(Path("predictors.json").read_text()).items():
        predictor = Predictor.from_path(f"{name}/out/model.tar.gz", kind)
        prepare(predictor._model)
        results[name] = {
            "predictions": [*map(predictor.predict_json, inputs)]
            + predictor.predict_batch_json(inputs),
            "classes": sorted({str(type(x)) for x in predictor._model.modules()}),
        }
        if name == "classifier" and not Path("classifier.pt").exists():
            torch.save(predictor._model._elmo, "classifier.pt")
    return results


if __name__ == "__main__":
    if sys.argv[1] == "theirs":
        plain.import_allennlp()
    from allennlp.common.plugins import import_plugins

    import_plugins()
    if sys.argv[1] == "theirs":
        train()
    Path(f"{sys.argv[1]}.json").write_text(json.dumps(predict()))
