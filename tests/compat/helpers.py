"""AllenNLP as an oracle, other projects' packages, and fresh interpreters."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import h5py
import torch

from flash_elmo.cli import main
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


def python(*arguments, cwd, path=(), check=True, **options):
    """Run a new interpreter, with the folders in `path` importable."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, path)),
        "FLAIR_CACHE_ROOT": str(cwd),
    }
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def installed(requirement, dependencies=False):
    """A folder that holds this package, and if asked those that it needs and we lack."""
    folder = ROOT / "build" / "packages" / requirement.replace("==", "-")
    if not folder.exists():
        pip, wanted = [sys.executable, "-m", "pip", "install", "--quiet"], [requirement]
        if dependencies:  # --target alone would fetch a second torch
            report = subprocess.check_output([*pip, "--dry-run", "--report", "-", requirement])
            found = [each["metadata"] for each in json.loads(report)["install"]]
            wanted = [f"{each['name']}=={each['version']}" for each in found]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            target = Path(scratch, "target")
            subprocess.check_call([*pip, "--no-deps", "--no-compile", "--target", target, *wanted])
            target.rename(folder)
    return folder
