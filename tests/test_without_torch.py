"""On a CPU, predicting imports no torch, and what rested on torch's tensors is as it was."""

import pickle
import shutil

import numpy as np
import pytest

from flash_elmo import load
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.weights import digest
from tests.command import python
from tests.helpers import DATA, ROOT, TEXT, assert_identical

PREDICT = """
import pickle, sys
import flash_elmo
from flash_elmo.cli import main

text, output = sys.argv[1:]
for precision in "fp32", "int8":
    model = pickle.loads(pickle.dumps(flash_elmo.load(precision=precision)))
    sentences = flash_elmo.tokenize("The plan failed. It cost too much.")
    model.warm_up(sentences)
    model.embed(sentences), model.embed(sentences, layers=1, pool="mean")
    model.score(sentences), model.fill(sentences[:1], [1], candidates=5)
for command in (
    ["embed", text, output, "--stateful"],
    ["score", text],
    ["fill", "The ___ failed .", "--candidates", "5"],
    ["neighbors", text, "--in", "It failed ."],
):
    assert main(command) == 0, command
print("torch" in sys.modules)
"""


def test_predicting_imports_no_torch(tmp_path):
    (text := tmp_path / "text.txt").write_text("The plan failed .\nIt cost too much .\n")
    assert python(PREDICT, text, tmp_path / "out.hdf5").split()[-1] == "False"


@pytest.mark.parametrize(
    "source, released",
    [
        ("mini", "73fce161adb2c5dcbdb6a621a8c666bcf556803ea79179955609b08aef7df8f1"),
        (DATA / "tiny", "c78515fe089517815d238378c20987bad519ebdb60168350791affe2f4a9bcd8"),
    ],
    ids=["mini", "tiny"],
)
def test_a_model_s_hash_is_the_released_one(source, released):
    """A float32 model keeps only its packed layers, so its hash is of weights that it rebuilds."""
    assert digest(read_model(source)) == load(source, sha256=True).sha256 == released


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_model_scores_and_pickles_after_its_files_are_gone(tmp_path, precision):
    folder = shutil.copytree(ROOT / "src" / "flash_elmo" / "mini", tmp_path / "model")
    model, intact = (load(folder, precision=precision) for _ in range(2))
    wanted = np.array(intact.score(TEXT[:2]))
    (folder / "softmax.hdf5").write_text("replaced")
    shutil.rmtree(folder)
    unused = pickle.dumps(model)
    assert_identical(np.array(model.score(TEXT[:2])), wanted)
    for stored in unused, pickle.dumps(model):
        assert_identical(np.array(pickle.loads(stored).score(TEXT[:2])), wanted)
