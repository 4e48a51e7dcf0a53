"""How the task models' commands read their files and find their biLM, and what they print."""

import json
import pickle
import shutil

import pytest

from flash_elmo import transfer
from flash_elmo.formats.inputs import Input
from flash_elmo.transfer.tasks import read_tasks
from tests.checkpoints.conftest import download_cache, server  # noqa: F401
from tests.checkpoints.files import write_zip
from tests.command import write_fasta
from tests.helpers import DATA

QUICK = "--batch-size", 8, "--hidden", 8, "--dropout", 0, "--learning-rate", 0.03
RAW = "text,label\n" + '"Well, the dog barked, twice.",a\n"Then, it slept.",b\n' * 3


@pytest.fixture
def fit(run, toy):
    return lambda train, *flags, **named: run(
        "fit", train, "--out", "out", "--model", toy, "--epochs", 1, *QUICK, *flags, **named
    )


def test_a_label_for_each_residue(fit, run, files):
    proteins = [(f"sp|P{i}|x", ("AWWKAKW" * 2)[i % 7 :][:6]) for i in range(28)]
    labels = [(key, x.translate(str.maketrans("AWK", "IOo"))) for key, x in proteins]
    write_fasta(files / "a.fasta", proteins)
    write_fasta(files / "labels.fasta", labels[::-1])
    write_fasta(files / "dev.fasta", [("new", "AWWKAK")])
    write_fasta(files / "dev-labels.fasta", [("new", "IOOoIo")])
    dev = "--dev", "dev.fasta", "--dev-labels", "dev-labels.fasta"
    assert "on 1 dev" in fit("a.fasta", "--labels", "labels.fasta", "--epochs", 12, *dev)[-1]
    written = run("predict", "out", "a.fasta", "--fasta")
    assert written[:2] == [">P0", "IOOoIo"]
    (files / "again.fasta").write_text("\n".join(written))
    for name in "labels.fasta", "again.fasta":
        assert "accuracy 100.00" in run("evaluate", "out", "a.fasta", "--labels", name)[-1]


def test_labels_of_residues_in_a_cell_are_no_classes(fit, files):
    (files / "a.csv").write_text(f"text,label\n{'MK' * 9},{'CH' * 9}\n{'MW' * 8},{'CE' * 8}\n")
    assert "to --labels as FASTA" in fit("a.csv", "--residues", status=2)


def test_residues_and_keys_in_a_table_and_cells_that_stay_text(fit, run, files):
    rows = "".join(f"@{i},{'mk-w' * 9},={'ab'[i % 2]}\n" for i in range(6))
    (files / "a.csv").write_text("name,text,label\n" + rows)
    fit("a.csv", "--residues", "--drop-gaps", "--key-column", "name")
    first = run("predict", "out", "a.csv", "--key-column", "name")[0]
    assert first in ("'=a\t'@0", "'=b\t'@0")
    exact = json.loads(run("predict", "out", "a.csv", "--key-column", "name", "--json")[0])
    assert (exact["key"], exact["label"][0], exact["tokens"]) == ("@0", "=", list("MKW" * 9))


def test_raw_text_is_refused_unless_the_model_was_fitted_on_such(fit, run, files):
    (files / "raw.csv").write_text(RAW)
    assert "--no-tokenize" in fit("raw.csv", status=2)
    fit("classes.tsv")
    for command in "predict", "evaluate":
        assert "--no-tokenize" in run(command, "out", "raw.csv", status=2)
    assert "\tWell, the" in run("predict", "out", "raw.csv", "--no-tokenize")[0]
    assert "\tWell, the" in run("predict", DATA / "fitted/v1", "raw.csv")[0]
    fit("raw.csv", "--no-tokenize", "--force")
    assert "\tWell, the" in run("predict", "out", "raw.csv")[0]
    fit("raw.csv", "--tokenize", "--language", "English", "--force")
    assert transfer.load("out").language == "en"
    assert "\tWell , the" in run("predict", "out", "raw.csv")[0]
    assert "\tWell, the" in run("predict", "out", "raw.csv", "--no-tokenize")[0]


@pytest.mark.filterwarnings("error")
def test_a_dash_is_no_label_only_among_pairs_with_two_other_classes(tmp_path):
    def labels(classes, pair_column):
        (tmp_path / "a.csv").write_text("text,b,label\n" + "".join(f"a,b,{x}\n" for x in classes))
        source = Input(tmp_path / "a.csv", pair_column=pair_column)
        (task,) = read_tasks([(source, source)])
        return "".join(task.labels()), len(task.dev)

    with pytest.warns(UserWarning, match="Left out 2 of the 4 rows"):
        assert labels("-xy-", "b") == ("xy", 2)
    assert labels("-xy-", None) == ("-xy", 4)
    assert labels("-xx-", "b") == ("-x", 4)
    assert labels("-+0", "b") == ("+-0", 3)


def test_a_frozen_task_model_on_a_packed_file(fit, run, toy):
    run("pack", "toy.h5", "--model", toy, "--precision", "int8")
    assert "cannot give the float32" in fit(
        "classes.tsv", "--model", "toy.h5", "--ulmfit", status=2
    )
    fit("classes.tsv", "--model", "toy.h5")
    packed = run("predict", "out", "text", "--json")
    assert run("predict", "out", "text", "--json", "--model", toy, "--precision", "int8") == packed


def test_a_url_is_stored_without_its_secrets(fit, run, files, server, download_cache):  # noqa: F811
    def offer(query, folder):
        contents = {name: (folder / name).read_bytes() for name in ("options.json", "weights.hdf5")}
        url = server.offer(f"/m.zip?{query}", write_zip(files / "m", contents).read_bytes())
        return url.replace("://", "://user:SECRET@")

    url = offer("token=SECRET", DATA / "tiny")
    fit("classes.tsv", "--model", url)
    assert not any(b"SECRET" in file.read_bytes() for file in (files / "out").iterdir())
    wanted = run("predict", "out", "text", "--json")
    other = transfer.ElmoVectorizer(offer("other=SECRET", DATA / "fitted/v1"))
    assert b"SECRET" not in pickle.dumps(other) + pickle.dumps(other.fit([]))
    assert run("predict", "out", "text", "--json") == wanted
    shutil.rmtree(download_cache)
    assert "as --model" in run("predict", "out", "text", status=2)
    assert len(server.requests) == 2
    assert run("predict", "out", "text", "--json", "--model", url) == wanted
