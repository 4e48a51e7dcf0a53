"""An install without torch: it does the main job, and all the rest says what to install."""

import json
import subprocess
import sys
from importlib.metadata import version

import h5py
import pytest

from flash_elmo import load
from scripts import slim
from tests.checkpoints.files import write_tar
from tests.helpers import DATA, assert_identical

LINE = "This needs torch, which flash-elmo's slim install leaves out: pip install torch"
HIDE_TORCH = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""
# Prints what each statement raised, or what each command said.
TRY_EACH = """
import contextlib, importlib.util, io, json, sys
import flash_elmo
from flash_elmo.cli import main
for work in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        try:
            exec(work) if isinstance(work, str) else main(work)
        except ModuleNotFoundError as error:
            said.write(f"{error}\\n")
    print(json.dumps(said.getvalue()))
"""
STATEMENTS = [
    "from flash_elmo import Elmo",
    "flash_elmo.ElmoEmbedder",
    "flash_elmo.batch_to_ids([['a']])",
    "flash_elmo.accelerate",
    "from flash_elmo.nn import LSTM",
    "from flash_elmo.compat import ElmoModel",
    "flash_elmo.load(device='cuda')",
    "flash_elmo.load(backend='reference')",
    "flash_elmo.load('model.tar.gz')",
]
COMMANDS = [
    ["train", "text.txt", "--out", "trained"],
    ["validate"],
    ["pack", "out.h5", "--model", "model.tar.gz"],
    ["embed", "text.txt", "out.hdf5", "--device", "cuda"],
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "text.txt").write_text("A cat sat .\n")
    write_tar(tmp_path / "model", {"config.json": b"{}", "weights.th": b""})
    return tmp_path


def output(python, folder, *arguments):
    return subprocess.check_output([python, "-I", *arguments], cwd=folder, text=True)


def assert_says_what_to_install(python, folder, prelude="", more=()):
    others = ["import torch", "assert importlib.util.find_spec('torch') is None"]
    statements = [*STATEMENTS, *more]
    works = [*statements, *COMMANDS, *others]
    lines = output(python, folder, "-c", prelude + TRY_EACH, json.dumps(works)).splitlines()
    wanted = [f"{LINE}\n"] * len(statements) + [f"flash-elmo: error: {LINE}\n"] * len(COMMANDS)
    wanted += ["No module named 'torch'\n", ""]  # as if flash-elmo were not there
    assert dict(zip(map(str, works), map(json.loads, lines), strict=True)) == dict(
        zip(map(str, works), wanted, strict=True)
    )


def test_what_needs_torch_says_what_to_install(folder):
    assert_says_what_to_install(sys.executable, folder, HIDE_TORCH, ["import flash_elmo.transfer"])


def test_only_torch_is_taken_from_the_dependencies():
    kept = b"Requires-Dist: torch-x\nRequires-Dist: torchvision\nRequires-Dist: tqdm>=4\n"
    given = b"Metadata-Version: 2.4\nVersion: 0.1.0\nRequires-Dist: torch>=2.6\n" + kept
    assert slim.without_torch(given) == b"Metadata-Version: 2.4\nVersion: 0.1.0+slim\n" + kept


@pytest.mark.slow
def test_the_slim_wheel_in_a_fresh_environment(folder):
    wheel = slim.slim_wheel(folder / "work")
    python = slim.environment(folder / "fresh", wheel)

    def command(*arguments):
        return output(python, folder, "-m", "flash_elmo", *arguments)

    assert command("--version") == f"{version('flash-elmo')}+slim\n"
    command("embed", "text.txt", "text.hdf5")
    with h5py.File(folder / "text.hdf5") as vectors:
        assert_identical(vectors["0"][()], load().embed([["A", "cat", "sat", "."]])[0])
    command("embed", "text.txt", "tiny.npz", "--tokenize", "--model", DATA / "tiny")
    command("pack", "mini.h5", "--precision", "int8")
    command("embed", "text.txt", "packed.hdf5", "--model", "mini.h5")
    assert command("score", "text.txt") and command("fill", "A ___ sat .")
    assert "cat" in command("neighbors", "text.txt", "--word", "cat", "--in", "The cat ran .")
    assert_says_what_to_install(python, folder)
    assert slim.megabytes(folder / "fresh") <= slim.TARGET_MB
