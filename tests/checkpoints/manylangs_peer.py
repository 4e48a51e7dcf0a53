"""Has the ELMoForManyLangs package write a seeded model, and its own outputs for `CALLS`.

`python -m tests.checkpoints.manylangs_peer` writes the golden in tests/data/manylangs again.
"""

import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from tests.helpers import DATA, ROOT

GOLDEN = DATA / "manylangs"
PACKAGES = "elmoformanylangs==0.0.4.post2", "overrides==3.1.0"
STANDARD = "cnn_50_100_512_4096_sample.json"
# Longest first, because the package gives each row of carried state to the sentence of that rank.
CALLS = [
    [["The", "fox", "saw", "the", "fox", "."], ["Zoë", "猫" * 60, "\u3000", "x🦊"], []],
    [["<S>", "<bos>", "</S>", "<eos>", "", "<pad>"], ["extraordinarily", "extraordin"]],
]
CHARACTERS = [
    *"<bos>Thefxawtrdinly.Zë猫\u3000S/",
    *("<bos>", "<eos>", "<oov>", "<pad>", "<bow>", "<eow>"),
]
WORDS = ["the", "<oov>", "<bos>", "<eos>", "<pad>", "fox", ".", "\u3000", "extraordin", "<S>"]


def tiny(**token_embedder):
    return {
        "encoder": {
            "name": "elmo",
            "dim": 11,
            "projection_dim": 6,
            "n_layers": 2,
            "cell_clip": 0.8,
            "proj_clip": 0.6,
        },
        "token_embedder": {
            "name": "cnn",
            "activation": "relu",
            "filters": [[1, 3], [2, 5], [4, 6]],
            "n_highway": 2,
            "word_dim": 5,
            "char_dim": 3,
            "max_characters_per_token": 12,
            **token_embedder,
        },
        "dropout": 0.1,
    }


def import_package():
    target = ROOT / "build" / "peers" / "manylangs"
    if not (target / "elmoformanylangs").is_dir():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target]
        subprocess.run([*pip, *PACKAGES], check=True)
    with mock.patch.object(sys, "path", [str(target), *sys.path]):
        import elmoformanylangs.elmo as package
    return package


def write(folder, config=None):
    """Without a config, the model has the published shape and names the package's own config."""
    package = import_package()
    folder.mkdir(exist_ok=True)
    name = "tiny.json" if config else STANDARD
    if config:
        (folder / name).write_text(json.dumps(config))
    else:
        config = json.loads((Path(package.__file__).parent / "configs" / name).read_text())
    (folder / "config.json").write_text(json.dumps({"config_path": f"/gone/configs/{name}"}))
    layers = []
    for kind, entries in (("word", WORDS), ("char", CHARACTERS)):
        ids = {entry: i for i, entry in enumerate(entries)}
        lines = "".join(f"{entry}\t{i}\n" for entry, i in ids.items())
        (folder / f"{kind}.dic").write_bytes(lines.encode())
        size = config["token_embedder"][f"{kind}_dim"]
        layers.append(package.EmbeddingLayer(size, ids) if size else None)
    # Its orthogonal initialisation is slow, and is overwritten below.
    with mock.patch("torch.nn.init.orthogonal_", lambda tensor, gain: tensor):
        model = package.Model(config, *layers)
        generator = torch.Generator().manual_seed(0)
        for part in ("token_embedder", "encoder"):
            state = getattr(model, part).state_dict()
            for key, tensor in state.items():
                gain = 0.3 if "state_linearity" in key or "bias" in key else 1.5
                tensor.normal_(0, gain * tensor[0].numel() ** -0.5, generator=generator)
            # The published models are in the format from before torch 1.6.
            torch.save(state, folder / f"{part}.pkl", _use_new_zipfile_serialization=False)
        del model, state
        with mock.patch("torch.cuda.is_available", lambda: False):
            embedder = package.Embedder(str(folder))
    with torch.no_grad():
        outputs = [layers for batch in CALLS for layers in embedder.sents2elmo(batch, -2)]
    np.savez(folder / "outputs.npz", *outputs)


if __name__ == "__main__":
    write(GOLDEN, tiny())
