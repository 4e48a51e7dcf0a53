"""Scores as labels."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from flash_elmo import transfer
from flash_elmo.formats.inputs import Input
from flash_elmo.transfer.labelled import Example
from flash_elmo.transfer.numeric import are_plainly_scores, numbers_in
from flash_elmo.transfer.scores import report
from flash_elmo.transfer.tasks import read_tasks
from tests.helpers import DATA
from tests.training.runs import toy_language

QUICK = "--epochs", 6, "--batch-size", 8, "--hidden", 8, "--dropout", 0, "--learning-rate", 0.03
WEIGHTS = {"cat": 1010, "dog": 1030, "owl": 1000, "cow": 1100}


def write_scores(path):
    rows = (f"{WEIGHTS[x[1]] + i / 100}\t{' '.join(x)}\n" for i, x in enumerate(toy_language(60)))
    path.write_text("weight\ttext\n" + "".join(rows))


def test_a_regression_answers_in_the_labels_units(run, files, toy):
    write_scores(files / "scores.tsv")
    command = "fit", "scores.tsv", "--label-column", "weight", "--out", "out", "--model", toy
    assert "--label-type scores" in run(*command, status=2)
    assert "Pearson" in run(*command, *QUICK, "--label-type", "scores")[-1]
    cow, empty, dog = (line.partition("\t")[0] for line in run("predict", "out", "text"))
    assert [float(cow), float(dog)] == pytest.approx([1100, 1030], abs=15) and not empty
    found = [json.loads(line)["score"] for line in run("predict", "out", "text", "--json")]
    assert found == [pytest.approx(float(cow)), None, pytest.approx(float(dog))]
    figures = json.loads(run("evaluate", "out", "scores.tsv", "--label-column", 1, "--json")[0])
    assert figures["pearson"] > 0.95 and figures["rmse"] < 15
    (files / "one.tsv").write_text("label\ttext\n3\tThe cow\n")
    assert json.loads(run("evaluate", "out", "one.tsv", "--json")[0])["spearman"] is None
    assert "line 2, has the label" in run("evaluate", "out", "classes.tsv", status=2)


def test_a_stored_regression_that_was_fine_tuned_beside_classes():
    answers = transfer.load(DATA / "fitted/v5", 3).predict(["The cow mooed .", "The dog barked ."])
    assert [x["score"] for x in answers] == pytest.approx([1100, 1030], abs=15)


@pytest.mark.parametrize(
    "names, given, wanted",
    [
        ("words ratings", "scores", "classes scores"),
        ("ratings plain", "scores", "classes scores"),
        ("plain words plain", "scores", "scores classes scores"),
        ("ratings plain", "scores scores", "scores scores"),
        ("ratings plain", "classes", "classes classes"),
    ],
)
def test_which_of_several_tasks_have_scores(tmp_path, names, given, wanted):
    columns = {"words": "ab" * 10, "ratings": "12345" * 4, "plain": np.arange(20) / 7}
    for name, labels in columns.items():
        (tmp_path / f"{name}.csv").write_text("text,label\n" + "".join(f"a,{x}\n" for x in labels))
    files = [(Input(tmp_path / f"{name}.csv"),) * 2 for name in names.split()]
    assert [task.kind for task in read_tasks(files, None, given.split())] == wanted.split()


@pytest.mark.parametrize(
    "labels, is_scores",
    [
        ([*range(1, 6)] * 9, False),
        ([*range(77)] * 2, False),
        ([*range(1000, 9000, 100)] * 9, False),
        ([x / 2 for x in range(11)] * 9, False),
        ([1.1, 1.2, 2.1], False),
        ([x / 5 for x in range(26)] * 9, True),
        ([0.1, 0.7, 2.3, 4.5, 1.9], True),
        ([*np.arange(20) / 7, "NA"], True),
        ([f"{x},{x:03}" for x in range(1, 30)], True),
        ([f"{x / 7:.1%}" for x in range(30)], True),
        ([*range(18, 80)] * 9, True),
        ([*range(101), *range(19)], True),
        ([x * x for x in range(50)], True),
    ],
)
def test_plain_scores(labels, is_scores):
    assert are_plainly_scores(list(map(str, labels))) == is_scores


def test_numbers_as_spreadsheets_write_them():
    assert numbers_in(["4,5", "1,250", "\u22122", "1E-3", ".5"]) == [4.5, 1.25, -2, 0.001, 0.5]
    assert numbers_in(["1,250", "nan", "1e999", "1_0", "7"]) == [None] * 4 + [7]


@given(st.integers(0, 999))
def test_the_figures_are_scipys(seed):
    right, found = np.random.default_rng(seed).permuted([np.arange(12) // 3] * 2, axis=1)
    examples = [Example([], [str(x)], []) for x in right]
    figures = report("scores", examples, [[str(x)] for x in found])
    wanted = stats.pearsonr(right, found)[0], stats.spearmanr(right, found)[0]
    assert (figures["pearson"], figures["spearman"]) == pytest.approx(wanted)
    assert figures["rmse"] == pytest.approx(math.sqrt(np.mean((right - found) ** 2)))
