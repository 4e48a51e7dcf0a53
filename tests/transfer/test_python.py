"""`transfer.fit`, `transfer.load` and the task model that they return."""

import pickle
import shutil

import pytest
import torch

from flash_elmo import tokenize, transfer
from flash_elmo.transfer import fitting
from flash_elmo.transfer.head import Head
from flash_elmo.transfer.labelled import Example
from tests.helpers import DATA, assert_close

QUICK = {"epochs": 3, "batch_size": 8, "hidden": 8, "dropout": 0.1, "learning_rate": 0.03}
STORED = DATA / "fitted/v3"


def test_a_task_is_fitted_loaded_asked_and_scored(files, toy, capsys):
    before = torch.get_rng_state()
    with torch.no_grad():
        task = transfer.fit("tags.conll", out="out", model=toy, **QUICK)
    assert torch.get_rng_state().equal(before) and not capsys.readouterr().out
    assert (task.kind, task.labels) == ("spans", ["B-wild", "E-wild", "O", "S-pet"])
    again, texts = transfer.load("out"), [["The", "cow", "mooed", "."], [], "The dog barked ."]
    found = task.predict(iter(texts))
    assert found == again.predict(texts)
    assert [x["tags"] for x in found] == [
        ["O", "B-wild", "E-wild", "O"],
        [],
        ["O", "S-pet", "O", "O"],
    ]
    place = {"start": 4, "end": 13, "token_start": 1, "token_end": 3}
    confidence = min(found[0]["probabilities"][1:3])
    assert found[0]["spans"] == [
        {"label": "wild", "text": "cow mooed", **place, "confidence": confidence}
    ]
    assert again.evaluate("tags.conll")["score"] == again.development_score == 1
    with pytest.raises(TypeError, match="Keep its folder"):
        pickle.dumps(task)


def test_progress_is_printed_or_given_to_a_callable(files, toy, capsys):
    lines = []
    for progress in False, lines.append, True:
        assert not capsys.readouterr().out
        transfer.fit("classes.tsv", model=toy, epochs=1, progress=progress)
    assert capsys.readouterr().out.splitlines() == lines and len(lines) == 2


def test_spans_are_found_in_raw_text():
    task, text = transfer.load(STORED, 2), "The dog barked.\n\nThe cow  mooed."
    spans = [span for answer in task.predict(tokenize(text)) for span in answer["spans"]]
    assert [text[x["start"] : x["end"]] for x in spans] == ["dog", "cow  mooed"]
    (answer,) = task.predict([" The cow  mooed."], tokenize=True)
    assert [(x["text"], x["start"]) for x in answer["spans"]] == [("cow  mooed", 5)]


def test_word_vectors_reach_words_that_training_never_saw(files, toy):
    """The words differ only past the characters that the biLM reads, so only their vectors tell."""
    labels = {f"{'w' * 50}{i}": i % 2 for i in range(120)}
    (files / "glove").write_text("".join(f"{word} {x} 0.5\n" for word, x in labels.items()))
    rows = [f"{x}\t{word}\n" for word, x in labels.items()]
    for name, some in ("train.tsv", rows[:80]), ("test.tsv", rows[80:]):
        (files / name).write_text("label\ttext\n" + "".join(some))
    assert transfer.fit("train.tsv", model=toy, **QUICK).evaluate("test.tsv")["score"] == 0.5
    transfer.fit("train.tsv", "out", model=toy, word_vectors="glove", **QUICK | {"epochs": 6})
    with pytest.warns(UserWarning, match="has vectors for 0% of the training tokens"):
        transfer.fit("classes.tsv", model=toy, word_vectors="glove", epochs=1)
    (files / "glove").unlink()
    assert transfer.load("out").evaluate("test.tsv")["score"] == 1


@pytest.mark.parametrize("fine_tune", [False, True])
def test_the_warm_up_is_stored_and_is_what_training_saw(files, toy, monkeypatch, fine_tune):
    """This watches the head's input, since how far its answers move is a matter of training."""
    seen, forward, batch = [], Head.forward, [["The", "cow", "mooed", "."]]
    monkeypatch.setattr(Head, "forward", lambda *x: seen.append(x[2]) or forward(*x))
    examples = [Example(batch[0], [], [])]
    monkeypatch.setattr(fitting, "evaluate", lambda *x: fitting.predict(*x[:2], examples) and 1)
    flags = {"model": toy, "epochs": 1, "fine_tune": fine_tune}
    transfer.fit("classes.tsv", **flags)
    cold = seen[-1]
    transfer.fit("classes.tsv", "out", warm_up="text", **flags)
    warm = seen[-1]
    (files / "text").unlink()
    seen.clear()
    transfer.load("out").predict(batch)
    assert_close(seen, [warm])
    assert (warm - cold).abs().max() > 0.01


@pytest.mark.parametrize(
    "flags, message",
    [
        ({"epoch": 1}, "unexpected keyword argument 'epoch'"),
        ({"epochs": 0}, "epochs must be"),
        ({"dropout": 1}, "dropout must be"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"seed": -1}, "seed must be"),
        ({"language": "de"}, "no effect without tokenize"),
        ({"input_format": "xml"}, "is none of"),
        ({"dev": [["a"]]}, "path is needed"),
    ],
)
def test_bad_keywords(files, flags, message):
    with pytest.raises((TypeError, ValueError), match=message):
        transfer.fit("classes.tsv", "out", **flags)
    assert not (files / "out").exists()


def test_bad_sentences():
    task = transfer.load(STORED)
    for wrong, message in ("One text .", "not one str"), (["a", None], r"sentences\[1\] must be"):
        with pytest.raises(TypeError, match=message):
            task.predict(wrong)


@pytest.mark.parametrize("name", ["word_vectors.npy", "word_vectors.json"])
def test_damaged_word_vectors(tmp_path, name):
    (shutil.copytree(STORED, tmp_path / "out") / name).write_text("[]")
    with pytest.raises(ValueError, match="damaged"):
        transfer.load(tmp_path / "out")
