"""`fit` and `predict`, on toy tasks that can be learnt perfectly."""

import json
import re
import shutil
import subprocess
import sys

import h5py
import pytest
import torch

from flash_elmo.checkpoints.sources import read_model
from flash_elmo.cli import main
from flash_elmo.engine import Engine
from flash_elmo.transfer.head import Head
from flash_elmo.transfer.options import FitOptions
from flash_elmo.weights import tensors_of
from tests.command import names_in, write_text
from tests.helpers import DATA
from tests.training.runs import toy_language

QUICK = "--epochs", 5, "--batch-size", 8, "--hidden", 8, "--dropout", 0.1, "--learning-rate", 0.03
LINES = [["The", "cow", "mooed", "."], [], ["The", "dog", "barked", "."]]
CLASSES = ["wild\tThe cow mooed .", "", "pet\tThe dog barked ."]
TAGS = ["O B-wild E-wild O\tThe cow mooed .", "", "O S-pet O O\tThe dog barked ."]


@pytest.fixture
def files(tmp_path, monkeypatch):
    """In the current folder: classes.tsv, tags.conll and text."""
    monkeypatch.chdir(tmp_path)
    table, tagged = [["label\ttext"]], []
    for tokens in toy_language(60):
        is_pet = tokens[1] in ("dog", "cat")
        table.append(["pet\t" if is_pet else "wild\t", *tokens])
        tags = "O S-pet O O" if is_pet else "O B-wild E-wild O"
        tagged += [*zip(tokens, tags.split(), strict=True), []]
    for name, rows in ("classes.tsv", table), ("tags.conll", tagged), ("text", LINES):
        write_text(tmp_path / name, rows)
    return tmp_path


@pytest.fixture
def run(files, capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        said = capsys.readouterr()
        return said.err if status else said.out.splitlines()

    return run


@pytest.fixture
def fit(run, toy):
    return lambda train, *flags, **named: run(
        "fit", train, "--out", "out", "--model", toy, *QUICK, *flags, **named
    )


def changed_parts(before, folder="out"):
    """Whether the encoder and each LSTM layer differ from `before`'s."""
    old, new = ([x.encoder, *x.stack.layers] for x in map(read_model, (before, folder)))
    return [
        not all(map(torch.allclose, tensors_of(a), tensors_of(b)))
        for a, b in zip(old, new, strict=True)
    ]


@pytest.mark.parametrize("flags", ["", "--at-output --mix-l2 0.01", "--precision int8"])
def test_a_frozen_model_learns_classes_and_is_not_copied(fit, run, files, flags):
    said = fit("classes.tsv", *flags.split())
    assert said[-1] == "classes.tsv: accuracy 100.00 on 6 development examples"
    assert run("predict", "out", "text") == CLASSES
    assert names_in(files / "out") == ["task.hdf5", "task.json"]


def test_a_frozen_model_reads_each_sentence_once(fit, run, monkeypatch):
    read, embed = [], Engine.embed
    monkeypatch.setattr(Engine, "embed", lambda self, x: read.extend(x) or embed(self, x))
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


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--ulmfit --precision int8", "is for a frozen biLM"),
        ("--adapt-epochs 3", "has no effect"),
        ("--also a b c", "takes one training file"),
        ("--out absent/out", "does not exist"),
    ],
)
def test_flags_that_do_not_fit(fit, flags, message):
    assert message in fit("classes.tsv", *flags.split(), status=2)


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("task.json", "{", "damaged"),
        ("task.json", json.dumps({"format_version": 3}), "newer flash-elmo"),
        ("task.hdf5", "", "damaged"),
    ],
)
def test_a_folder_that_cannot_be_read(run, files, name, content, message):
    (shutil.copytree(DATA / "fitted/v1", files / "out") / name).write_text(content)
    assert message in run("predict", "out", "text", status=2)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_folder_of_each_format_predicts_as_it_did(run, version):
    """Made by `fit classes.tsv --also tags.conll --at-output --ulmfit` on the files above."""
    found = [run("predict", DATA / "fitted" / version, "text", "--task", n) for n in (1, 2)]
    assert found == [CLASSES, TAGS]


def test_the_help_gives_the_real_defaults(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    said = " ".join(capsys.readouterr().out.split("\noptions:")[1].split())
    stated = re.findall(
        r"--([\w-]+) [A-Z_]+ [^A-Z]*?(?:BiLSTM )?[^A-Z]*?\(default: ([\d.]+)\)", said
    )
    assert len(stated) == 7
    assert all(getattr(FitOptions(), name.replace("-", "_")) == float(x) for name, x in stated)


def test_the_core_never_imports_this_layer():
    code = (
        "import sys, flash_elmo.cli; print({'flash_elmo.transfer', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
