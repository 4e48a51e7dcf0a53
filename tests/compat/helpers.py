"""AllenNLP as an oracle, other projects' packages, and fresh interpreters."""

import json
import os
import subprocess
import sys

import h5py
import torch

from bench.packages import installed
from flash_elmo.cli import main
from tests.command import unshare
from tests.helpers import ROOT


def allennlp_embedder(allennlp, files):
    """A function from a batch to its arrays, on AllenNLP's own biLM with its carried state."""
    bilm = allennlp._ElmoBiLm(*files)

    def embed(batch):
        layers = bilm(allennlp.batch_to_ids(batch))["activations"]
        layers = torch.stack(layers, dim=1).numpy()
        return [row[:, 1 : len(tokens) + 1] for row, tokens in zip(layers, batch, strict=True)]

    return embed


def in_batches(embed, sentences, size):
    return [x for i in range(0, len(sentences), size) for x in embed(sentences[i : i + size])]


def elmo_arguments(files, text, output, *flags):
    model = "--options-file", files[0], "--weight-file", files[1]
    return [str(part) for part in ("elmo", text, output, *model, *flags)]


def run_elmo(files, folder, text, *flags):
    """Run the command on `folder/in.txt`, holding `text`, to write `folder/out.hdf5`."""
    (folder / "in.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return main(elmo_arguments(files, folder / "in.txt", folder / "out.hdf5", *flags))


def read_output(path):
    """The vectors by key, and the parsed index or None."""
    with h5py.File(path) as file:
        found = {key: file[key][()] for key in file}
    index = found.pop("sentence_to_index", None)
    return found, None if index is None else json.loads(index[0])


def python(*arguments, cwd, path=(), check=True, offline=False, **options):
    """Run a new interpreter, with the folders in `path` importable, and if asked no network."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "FLAIR_CACHE_ROOT": str(cwd),
    }
    command = [*(unshare("--net") if offline else []), sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def real_allennlp():
    """The folders that hold what the two documented commands would add to this environment."""
    import tomllib  # from Python 3.11

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extra = installed(*project["optional-dependencies"]["allennlp"], dependencies=True)
    return [extra, installed("allennlp-models==2.10.1")]
