"""Faults that were mended for one command or file, tried on the others of their kind."""

import errno
import mmap
import pickle
import shutil

import numpy as np
import pytest

from flash_elmo import Model, load
from flash_elmo.cli import main
from flash_elmo.training.corpus import read_corpus
from flash_elmo.transfer import task_folder
from tests.helpers import DATA

URL = "http://alice:SECRET@127.0.0.1:1/m.zip?token=SECRET"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


@pytest.mark.parametrize("form", ["argument", "file", "word"])
def test_fill_reads_a_raw_text_s_sentences_as_score_does(form, tmp_path, capsys):
    text, words = "He left. {} poured a glass of wine. It was late.", ["She", "He", "It"]
    (file := tmp_path / "in.txt").write_text(text.format("___" if form == "file" else "They"))
    given = {"argument": [text.format("___")], "file": ["--file", str(file)]}
    flags = given.get(form, ["--file", str(file), "--word", "they"])
    assert main(["fill", *flags, "--tokenize", "--candidates", ",".join(words)]) == 0
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert form == "argument" or {row[1] for row in rows} == {"3"}
    scores = load().score(list(map(text.format, words)), tokenize=True)
    weights = np.exp([(x.forward + x.backward) / 2 for x in scores])
    wanted = dict(zip(words, weights / weights.sum(), strict=True))
    assert {row[-1]: float(row[-2]) for row in rows} == pytest.approx(wanted, abs=2e-4)


@pytest.mark.parametrize("command", ["info {}", "embed {} out.npz", "predict {} in.txt"])
def test_a_url_in_the_wrong_place_is_not_echoed_whole(command, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        status = main(command.format(URL).split())
    except SystemExit as ending:
        status = ending.code
    said = capsys.readouterr().err
    assert status == 2 and "m.zip" in said and "SECRET" not in said


def test_an_old_pickle_s_secrets_go_no_further():
    state = load(DATA / "tiny").__getstate__()
    state |= {"arguments": (URL, *state["arguments"][1:]), "softmax": f"{URL} has no softmax."}
    model = Model.__new__(Model)
    model.__setstate__(state)
    with pytest.raises(ValueError, match=r"^http://127.0.0.1:1/m.zip has no softmax"):
        model.score([["a"]])
    assert b"SECRET" not in pickle.dumps(model)


@pytest.mark.parametrize("name", ["task.hdf5", "word_vectors.npy"])
def test_a_task_folder_s_lfs_pointer_is_called_one(name, tmp_path, capsys):
    folder = shutil.copytree(DATA / "fitted" / "v4", tmp_path / "task")
    (folder / name).write_text(POINTER)
    assert main(["predict", str(folder), str(DATA / "outputs" / "in.txt")]) == 2
    assert "Git LFS pointer" in capsys.readouterr().err


def test_tables_are_read_where_they_cannot_be_mapped(monkeypatch, tmp_path):
    def tables():
        folder = DATA / "fitted" / "v4"
        width = np.load(folder / task_folder.VECTORS).shape[1]
        return task_folder._read_vectors(folder, width).table, read_corpus(
            [["a", "b", "a"]], tmp_path
        ).tokens

    def refusing(*_, **__):
        raise OSError(errno.ENODEV, "No such device")

    wanted = tables()
    monkeypatch.setattr(mmap, "mmap", refusing)
    np.testing.assert_equal(tables(), wanted)
