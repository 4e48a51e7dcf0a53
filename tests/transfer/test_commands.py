"""`fit`, `predict` and `evaluate`, on toy tasks that can be learnt perfectly."""

import itertools
import json
import re
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch

from flash_elmo import transfer
from flash_elmo.checkpoints.sources import read_model
from flash_elmo.cli import main
from flash_elmo.model import Model
from flash_elmo.transfer.head import Head
from flash_elmo.transfer.options import FitOptions
from flash_elmo.weights import tensors_of
from tests.command import names_in, on_linux, peak_bytes, write_fasta, write_text
from tests.helpers import DATA, TEXT

QUICK = "--epochs", 5, "--batch-size", 8, "--hidden", 8, "--dropout", 0.1, "--learning-rate", 0.03
CLASSES = ["wild\tThe cow mooed .", "", "pet\tThe dog barked ."]
TAGS = ["O B-wild E-wild O\tThe cow mooed .", "", "O S-pet O O\tThe dog barked ."]


@pytest.fixture
def fit(run, toy):
    return lambda train, *flags, **named: run(
        "fit", train, "--out", "out", "--model", toy, *QUICK, *flags, **named
    )


def changed_parts(before, folder="out"):
    """Whether the encoder and each LSTM layer differ from `before`'s."""
    old, new = ([x.encoder, *x.stack.layers] for x in map(read_model, (before, folder)))
    return [
        not all(map(np.allclose, tensors_of(a), tensors_of(b)))
        for a, b in zip(old, new, strict=True)
    ]


@pytest.mark.parametrize("flags", ["", "--at-output --mix-l2 0.01", "--precision int8"])
def test_a_frozen_model_learns_classes_and_is_not_copied(fit, run, files, flags):
    said = fit("classes.tsv", *flags.split())
    assert said[-1] == "classes.tsv: accuracy 100.00 on 6 development examples"
    assert run("predict", "out", "text") == CLASSES
    assert names_in(files / "out") == ["task.hdf5", "task.json"]


def test_a_frozen_model_reads_each_sentence_once(fit, run, monkeypatch):
    read, embed = [], Model.embed
    monkeypatch.setattr(Model, "embed", lambda self, x: read.extend(x) or embed(self, x))
    assert "span F1 100.00" in fit("tags.conll")[-1]
    assert len(read) == 4
    assert run("predict", "out", "text") == TAGS


@pytest.mark.parametrize("flags", ["--fine-tune", "--ulmfit", "--lm-loss 0.5", "--span-objective"])
def test_each_recipe_changes_the_bilm_and_saves_it(fit, run, toy, flags):
    fit("tags.conll" if "span" in flags else "classes.tsv", *flags.split())
    assert changed_parts(toy) == [True] * 3
    assert run("predict", "out", "text") == (TAGS if "span" in flags else CLASSES)


def test_ulmfit_unfreezes_from_the_top(fit, toy, monkeypatch):
    monkeypatch.setattr("flash_elmo.transfer.fitting._adapt", lambda *_: None)
    monkeypatch.setattr("flash_elmo.transfer.fitting.evaluate", lambda *_: 0)  # keeps the last
    for epochs, wanted in enumerate([[0, 0, 0], [0, 0, 1], [0, 1, 1], [1, 1, 1]], start=1):
        fit("classes.tsv", "--ulmfit", "--epochs", epochs, "--force")
        assert changed_parts(toy) == wanted


def test_adapting_a_model_without_a_softmax_lowers_both_losses(fit, odd_folder):
    def losses(recipe):
        said = fit("tags.conll", "--model", odd_folder, "--adapt-epochs", 9, recipe, "--force")
        return [float(line.split()[-1]) for line in said if line.startswith("adapting")]

    words, with_spans = losses("--ulmfit"), losses("--span-objective")
    assert words[-1] < words[0] / 2 and words[-1] < with_spans[-1] < with_spans[0] / 2


def test_several_tasks_share_one_bilm(fit, run, toy):
    said = fit("classes.tsv", "--also", "tags.conll", "tags.conll")
    assert said[-1] == "tags.conll: span F1 100.00 on 60 development examples"
    assert [run("predict", "out", "text", "--task", n) for n in (1, 2)] == [CLASSES, TAGS]
    assert changed_parts(toy) == [True] * 3
    assert "--task is 3" in run("predict", "out", "text", "--task", 3, status=2)


def mix(folder):
    with h5py.File(folder / "task.hdf5") as file:
        return torch.tensor([file[f"0.mixes.0.scalar_parameters.{i}"][0] for i in range(3)])


def test_the_pull_keeps_the_mix_near_the_average(fit, files):
    fit("classes.tsv")
    free = mix(files / "out")
    fit("classes.tsv", "--mix-l2", 100, "--force")
    assert mix(files / "out").norm() < free.norm() / 5


def test_the_best_epoch_is_kept_and_a_seed_repeats(fit, files, monkeypatch):
    scores = iter([0.1, 0.9, 0.2, 0.1, 0.5, 0.4, 0.1, 0.5, 0.9])  # three runs of three epochs
    monkeypatch.setattr("flash_elmo.transfer.fitting.evaluate", lambda *_: next(scores))
    assert "accuracy 90.00" in fit("classes.tsv", "--epochs", 3)[-1]
    second = (files / "out/task.hdf5").read_bytes()
    for is_second in True, False:
        fit("classes.tsv", "--epochs", 3, "--force")
        assert ((files / "out/task.hdf5").read_bytes() == second) == is_second


@pytest.mark.parametrize("flags, steps", [("", 9), ("--batch-size 32", 2)])
def test_few_examples_get_small_batches_unless_a_size_is_given(run, toy, monkeypatch, flags, steps):
    sizes, loss = [], Head.loss
    monkeypatch.setattr(Head, "loss", lambda self, x, y: sizes.append(len(x)) or loss(self, x, y))
    run("fit", "classes.tsv", "--out", "out", "--model", toy, "--epochs", 1, *flags.split())
    assert (len(sizes), sum(sizes)) == (steps, 54)


def test_a_frozen_bilm_that_moves_or_changes(fit, run, toy, files, odd_folder, monkeypatch):
    shutil.copytree(toy, "bilm")
    fit("classes.tsv", "--model", "bilm")
    monkeypatch.chdir("out")
    assert run("predict", ".", "../text") == CLASSES
    (files / "bilm").rename(files / "moved")
    assert "add --model" in run("predict", ".", "../text", status=2)
    assert run("predict", ".", "../text", "--model", "../moved") == CLASSES
    assert "is not the biLM" in run("predict", ".", "../text", "--model", odd_folder, status=2)


def test_predict_tokenises_as_fit_did(fit, run, files):
    fit("classes.tsv", "--tokenize")
    (files / "raw").write_text("The dog barked.\x07")
    assert run("predict", "out", "raw") == CLASSES[2:]


def test_fitting_into_the_bilms_own_folder_is_refused(fit, files):
    out = shutil.copytree(DATA / "fitted/v1", files / "out")
    assert "would be lost" in fit("classes.tsv", "--model", "out", "--force", status=2)
    assert (out / "weights.hdf5").exists()


def test_only_a_fitted_model_is_replaced_and_only_with_force(fit, files):
    fit("classes.tsv", "--fine-tune", "--epochs", 1)
    assert "Use --force" in fit("classes.tsv", status=2)
    assert "diverged" in fit("classes.tsv", "--force", "--learning-rate", 1e37, status=2)
    assert len(names_in(files / "out")) == 4
    fit("classes.tsv", "--force", "--epochs", 1)
    (files / "out/notes").touch()
    assert "did not write" in fit("classes.tsv", "--force", status=2)
    assert names_in(files / "out") == ["notes", "task.hdf5", "task.json"]
    assert names_in(files) == ["classes.tsv", "out", "tags.conll", "text"]


@pytest.mark.parametrize("flag", ["--force", "--resume"])
def test_train_leaves_a_task_its_own_bilm(run, files, flag):
    out = shutil.copytree(DATA / "fitted/v3", files / "out")
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    assert "which `fit` wrote" in run("train", "text", "--out", "out", flag, status=2)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


def test_a_folder_knows_its_own_bilm(fit, run, files, toy):
    fit("classes.tsv", "--fine-tune", "--epochs", 1)
    run("predict", "out", "text")
    shutil.copy(toy / "weights.hdf5", "out")
    assert "weights.hdf5 is not the biLM" in run("predict", "out", "text", status=2)


def test_an_older_folder_that_train_wrote_into_warns(files):
    (shutil.copytree(DATA / "fitted/v3", files / "out") / "training.pt").touch()
    with pytest.warns(UserWarning, match="`train` has written into out"):
        transfer.load("out")


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--ulmfit --precision int8", "is for a frozen biLM"),
        ("--adapt-epochs 3", "has no effect"),
        ("--also a b c", "takes one training file"),
        ("--labels classes.tsv", "is for FASTA"),
        ("--out absent/out", "does not exist"),
    ],
)
def test_flags_that_do_not_fit(fit, flags, message):
    assert message in fit("classes.tsv", *flags.split(), status=2)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("task.json", "{", "damaged"),
        ("task.json", json.dumps({"format_version": 6}), "newer flash-elmo"),
        ("task.hdf5", "", "damaged"),
    ],
)
def test_a_folder_that_cannot_be_read(run, files, name, content, message):
    (shutil.copytree(DATA / "fitted/v1", files / "out") / name).write_text(content)
    assert message in run("predict", "out", "text", status=2)


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4", "v5"])
def test_a_folder_of_each_format_predicts_as_it_did(run, version):
    """Made by `fit classes.tsv --also tags.conll --at-output --ulmfit` on the toy files.

    The third also had --word-vectors and --warm-up, and the fourth a third task, of pairs.
    The fifth has a third task of scores, and only --fine-tune.
    """
    found = [run("predict", DATA / "fitted" / version, "text", "--task", n) for n in (1, 2)]
    assert found == [CLASSES, TAGS]


STORED = DATA / "fitted/v2"


def test_predict_reads_the_files_that_fit_does(run, files):
    rows = [line.split("\t") for line in (files / "classes.tsv").read_text().splitlines()[1:]]
    assert run("predict", STORED, "classes.tsv") == [f"{a}\t{b.strip()}" for a, b in rows]
    given = [line.split() for line in (files / "tags.conll").read_text().splitlines()]
    again = run("predict", STORED, "tags.conll", "--task", 2, "--conll")
    assert [line.split() for line in again] == [row + row[1:] for row in given]
    assert "is for tags" in run("predict", STORED, "text", "--conll", status=2)


def test_json_has_probabilities_and_spans_with_offsets(run, files):
    found = list(map(json.loads, run("predict", STORED, "text", "--json")))
    assert [(x["key"], x["label"]) for x in found] == [("0", "wild"), ("1", None), ("2", "pet")]
    assert found[2]["probabilities"]["pet"] > 0.5
    assert sum(found[2]["probabilities"].values()) == pytest.approx(1)
    text = "The dog barked.\nThe  cow\tmooed. The dog barked."
    (files / "raw").write_text(text)
    flags = "--task", 2, "--json", "--split-sentences"
    found = list(map(json.loads, run("predict", STORED, "raw", *flags)))
    spans = [span for answer in found for span in answer["spans"]]
    assert [x["text"] for x in spans] == ["dog", "cow\tmooed", "dog"]
    assert all(text[x["start"] : x["end"]] == x["text"] for x in spans)


def test_evaluate_reports_each_class(run, files):
    (files / "test.csv").write_text(
        "y,x\npet,The dog barked.\nwild,The dog barked.\nwild,The cow mooed.\n"
    )
    command = (
        "evaluate",
        STORED,
        "test.csv",
        "--tokenize",
        "--text-column",
        "x",
        "--label-column",
        1,
    )
    assert run(*command) == [
        "class precision    recall        F1   support",
        "pet       50.00    100.00     66.67         1",
        "wild     100.00     50.00     66.67         2",
        "",
        "accuracy 66.67 on 3 examples",
    ]
    assert json.loads(run(*command, "--json")[0])["score"] == pytest.approx(2 / 3)
    assert run("evaluate", STORED, "tags.conll", "--task", 2)[-1] == "span F1 100.00 on 60 examples"
    assert "has classes, but" in run("evaluate", STORED, "tags.conll", status=2)


def test_proteins_with_a_table_of_labels(fit, run, files):
    entries = [(f"sp|P{i}|x", "MK" + "AW"[i % 2] * (2 + i % 5)) for i in range(40)]
    write_fasta(files / "a.fasta", entries)
    (files / "a.csv").write_text("id,label\n" + "".join(f"P{i},{i % 2}\n" for i in range(40)))
    fit("a.fasta", "--labels", "a.csv")
    assert run("predict", "out", "a.fasta")[:2] == ["0\tP0", "1\tP1"]
    assert "accuracy 100.00" in run("evaluate", "out", "a.fasta", "--labels", "a.csv")[-1]
    (files / "plain").write_text("mkwww\n")
    assert run("predict", "out", "plain") == ["1\tM K W W W"]


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize("name", ["long.tsv", "long.conll"])
def test_one_long_row_does_not_multiply_the_memory(files, name):
    words = list(itertools.chain(*TEXT)) * 40
    rows = [words[:10_000], *(words[i : i + 10] for i in range(400))]
    tagged = [pair for row in rows for pair in [*([x, f"T{len(x)}"] for x in row), []]]
    table = [["label\ttext"], *([f"{i % 2}\t", *row] for i, row in enumerate(rows))]
    write_text(files / name, tagged if name == "long.conll" else table)
    flags = "--dev", files / name, "--out", files / "out", "--epochs", 2
    assert len(rows[0]) == 10_000
    assert peak_bytes("fit", files / name, *flags) < 1e9


def test_the_help_gives_the_real_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    said = " ".join(capsys.readouterr().out.split("\noptions:")[1].split())
    stated = re.findall(
        r"--([\w-]+) [A-Z_]+ [^A-Z]*?(?:BiLSTM )?[^A-Z]*?\(default: ([\d.]+)\)", said
    )
    assert len(stated) == 7
    assert all(FitOptions._field_defaults[name.replace("-", "_")] == float(x) for name, x in stated)


def test_the_core_never_imports_this_layer():
    code = (
        "import sys, flash_elmo.cli; print({'flash_elmo.transfer', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
