"""A script. With `theirs` it trains and predicts on plain AllenNLP, and with `ours` it predicts."""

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
            "predictions": [
                *map(predictor.predict_json, inputs),
                *predictor.predict_batch_json(inputs),
            ],
            "classes": sorted({str(type(x)) for x in predictor._model.modules()}),
        }
    return results


def keep_for_later(results):
    """What the other tests compare with: a pickle, an evaluation and further training."""
    from allennlp.commands import main
    from allennlp.models import load_archive

    torch.save(load_archive("classifier/out/model.tar.gz").model._elmo, "classifier.pt")
    files = "tagger/out/model.tar.gz", "tagger/data/train.gold_conll"
    sys.argv[1:] = "evaluate", *files, "--output-file", "their-metrics.json"
    main()
    config = json.loads(Path("roles/config.json").read_text())
    config["model"] = {"type": "from_archive", "archive_file": "roles/out/model.tar.gz"}
    Path("again.json").write_text(json.dumps(config))
    sys.argv[1:] = "train", "again.json", "-s", "their-again"
    main()
    results["tagger"]["metrics"] = json.loads(Path("their-metrics.json").read_text())


if __name__ == "__main__":
    (whose,) = sys.argv[1:]
    if whose == "theirs":
        plain.import_allennlp()
    from allennlp.common.plugins import import_plugins

    import_plugins()
    if whose == "theirs":
        train()
        keep_for_later(results := predict())
    else:
        results = predict()
    Path(f"{whose}.json").write_text(json.dumps(results))
