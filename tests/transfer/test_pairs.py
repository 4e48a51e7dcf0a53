"""Tasks of two texts, from the commands and from Python."""

import json

import pytest

from flash_elmo import transfer
from flash_elmo.formats.inputs import Input
from flash_elmo.transfer.labelled import read_labelled
from tests.helpers import DATA

QUICK = "--epochs", 12, "--batch-size", 16, "--hidden", 16, "--dropout", 0, "--learning-rate", 0.02
STORED = DATA / "fitted/v4"  # whose third task is that of pairs.tsv


@pytest.mark.parametrize("flags", ["", "--ulmfit --span-objective --lm-loss 0.5 --at-output"])
def test_pairs_are_learnt(run, pairs, toy, flags):
    files = "pairs.tsv", "--dev", "pairs.tsv", "--out", "out"
    said = run("fit", *files, "--model", toy, *pairs, *QUICK, *flags.split())
    assert said[-1].endswith("on 64 development pairs")
    # Without their order it could reach 62%, and with one text 50%.
    assert json.loads(run("evaluate", "out", "pairs.tsv", *pairs, "--json")[0])["score"] > 0.8


def test_pairs_are_fitted_beside_single_texts_and_tags(pairs, toy):
    columns, said = {"text_column": "first", "pair_column": "second"}, []
    also = [("pairs.tsv", "pairs.tsv"), "tags.conll"]
    transfer.fit("classes.tsv", also=also, model=toy, epochs=1, progress=said.append, **columns)
    assert [line.split()[-1] for line in said[-3:]] == ["examples", "pairs", "examples"]


def test_a_stored_model_of_pairs(run, files, pairs):
    rows = [line.split("\t") for line in (files / "pairs.tsv").read_text().splitlines()[1:]]
    found = run("predict", STORED, "pairs.tsv", "--task", 3, *pairs)
    assert found == [f"{label}\t{first}\t{second}" for first, second, label in rows]
    task = transfer.load(STORED, 3)
    assert task.evaluate("pairs.tsv", text_column="first", pair_column="second")["score"] == 1
    answer, empty = task.predict(["The cat purred."] * 2, pairs=["owl hooted", ""], tokenize=True)
    assert (answer["pair"], answer["label"]) == (["owl", "hooted"], "before")
    assert (empty["label"], empty["probabilities"]) == (None, {})
    with pytest.raises(ValueError, match="2 sentences, but 1 pairs"):
        task.predict(["a", "b"], pairs=["c"])


@pytest.mark.parametrize(
    "name, text, columns",
    [
        ("a.csv", '\ufeffLabel;B;A\r\nx;"No, sir.";Go.\r\n', ("a", "b")),
        ("a.tsv", "Go .\tNo, sir.\tx\n", ("1", "2", "3")),
        ("a.jsonl", '{"a": ["Go", "."], "b": "No, sir.", "label": "x"}', ("a", "b")),
    ],
)
def test_each_kind_of_table(files, name, text, columns):
    (files / name).write_bytes(text.encode())
    named = dict(zip(("text_column", "pair_column", "label_column"), columns, strict=False))
    _, (found,) = read_labelled(Input(files / name, language="en", **named)).typed()
    assert (found.texts, found.labels) == ([["Go", "."], ["No", ",", "sir", "."]], ["x"])


@pytest.mark.parametrize(
    "command, message",
    [
        ("predict pairs.tsv --task 3 --text-column first", "fitted on pairs of texts. Give --pair"),
        ("evaluate classes.tsv --task 3", "fitted on pairs of texts"),
        ("predict pairs.tsv --text-column first --pair-column second", "fitted on single texts"),
        ("predict text --task 3 --pair-column 2", "is read as text"),
        ("predict classes.tsv --task 3 --pair-column 1 --split-sentences", "needs whole rows"),
        ("predict classes.tsv --task 3 --pair-column other", "give --pair-column a name"),
        ("evaluate classes.tsv --task 3 --pair-column label", "the text's or the label's column"),
        ("evaluate gap.csv --task 3 --pair-column b", "line 2, has no text in its --pair-column"),
        ("evaluate tags.jsonl --task 3 --pair-column b", "a pair takes one label"),
    ],
)
def test_mistakes(run, files, pairs, command, message):
    (files / "gap.csv").write_text("text,b,label\na,,x\n")
    (files / "tags.jsonl").write_text('{"tokens": ["a"], "tags": ["O"], "b": "c"}')
    name, *rest = command.split()
    assert message in run(name, STORED, *rest, status=2)
