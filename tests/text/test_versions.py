"""What was stored keeps the tokeniser's rules that made it."""

import json
import pickle
import shutil

import h5py
import pytest

from flash_elmo import load, transfer
from flash_elmo.cli import main
from flash_elmo.jobs import job, workspace
from flash_elmo.text import VERSION, Tokenizer
from tests.command import MODEL, description, embed, embedded, read
from tests.helpers import DATA, assert_close, assert_identical

TEXT = "한국어 cat"
OLD, NEW = ["한", "국", "어", "cat"], ["한국어", "cat"]
# The first release made this from "TEXT\nThe dog." with --split-sentences --model tiny.
STORED = DATA / "outputs" / "tokenizer-1.hdf5"
# The last release with version 2 made these from in.txt, with --language English unless named en.
SECOND = DATA / "tokenizer-2"
SENTENCE = "He didn't see Jo 's cat."
CUT = {"en": "He didn 't see Jo ' s cat .", "english": "He didn ' t see Jo ' s cat ."}


def test_the_first_rules():
    text = "น้ำ \U0001f44d\U0001f3fd a\u200cb ❤\ufe0f. (It was late.) She sat."
    found = Tokenizer("en", 1).sentences(text)
    assert [" ".join(x) for x, _ in found] == [
        "น ้ ำ \U0001f44d \U0001f3fd a b ❤ .",
        "( It was late . ) She sat .",
    ]
    assert text[slice(*found[0][1][-2])] == "❤"


def test_queries_are_cut_as_the_stored_vectors_were(tmp_path, capsys):
    (text := tmp_path / "in.txt").write_text(TEXT, encoding="utf-8")
    fresh = tmp_path / "new.hdf5"
    assert embed(text, fresh, "--split-sentences") == 0
    for stored, tokens in (STORED, OLD), (fresh, NEW):
        for query in ["--in", TEXT], ["--queries", str(text)]:
            assert main(["neighbors", str(stored), "--model", str(MODEL), *query]) == 0
            best = capsys.readouterr().out.splitlines()[0]
            assert best.endswith(f"1.0000\t0.0\t{' '.join(tokens)}")
    with h5py.File(fresh, "r+") as file:
        file.attrs["tokenizer_version"] = 99
    assert main(["neighbors", str(fresh), "--in", TEXT]) == 2
    assert "tokenised by a newer flash-elmo" in capsys.readouterr().err


def test_a_job_that_has_no_version_resumes_with_the_first_rules(tmp_path, monkeypatch):
    (text := tmp_path / "in.txt").write_text(f"{TEXT}\nThe dog.", encoding="utf-8")
    given = text, tmp_path / "out.hdf5", "--split-sentences"
    monkeypatch.setattr(workspace, "PART_TOKENS", 1)
    with monkeypatch.context() as patch:
        patch.setattr("flash_elmo.cli.arguments.VERSION", 1)
        patch.setattr(job, "publish", lambda *_: 1 / 0)
        assert embed(*given) == 2
    (plan,) = tmp_path.glob("*/job-*/plan.json")
    assert "tokenizer_version" not in plan.read_text()
    found = embedded(*given, "--resume")
    assert_close(list(found.values()), list(read(STORED).values()))
    assert description(given[1])["input_sha256"] == description(STORED)["input_sha256"]
    assert_identical(embedded(*given, "--resume"), found)  # it is seen to be finished
    assert embedded(*given, "--force")["0.0"].shape[1] == len(NEW)


def test_so_does_its_warm_up(tmp_path, monkeypatch):
    (text := tmp_path / "in.txt").write_text(TEXT, encoding="utf-8")
    given = text, tmp_path / "out.hdf5", "--tokenize", "--warm-up", text
    with monkeypatch.context() as patch:
        patch.setattr("flash_elmo.cli.arguments.VERSION", 1)
        patch.setattr(job, "publish", lambda *_: 1 / 0)
        assert embed(*given) == 2
    assert embed(*given, "--resume") == 0
    assert json.loads(description(given[1])["warm_up"]) == [OLD]


def test_a_task_folder_keeps_its_rules(tmp_path, capsys):
    (text := tmp_path / "in.csv").write_text(
        "text,label\n" + f"{TEXT},pet\nowl,wild\n" * 9, "utf-8"
    )
    old, new = shutil.copytree(DATA / "fitted" / "v3", tmp_path / "old"), tmp_path / "new"
    transfer.fit(text, new, model=MODEL, tokenize=True, epochs=1, hidden=2)
    assert json.loads((new / "task.json").read_bytes())["tokenizer_version"] == VERSION
    for folder, tokens in (old, OLD), (new, NEW):
        task, seen = transfer.load(folder), []
        assert task.predict([TEXT], tokenize=True)[0]["tokens"] == tokens
        assert main(["predict", str(folder), str(text), "--tokenize", "--json"]) == 0
        assert json.loads(capsys.readouterr().out.splitlines()[0])["tokens"] == tokens
        layers = task._layers
        task._layers = lambda batch, seen=seen, layers=layers: seen.extend(batch) or layers(batch)
        task.evaluate(text, tokenize=True)
        assert tokens in seen


@pytest.mark.parametrize("refitted, tokens", [(False, OLD), (True, NEW)])
def test_a_pickled_vectorizer_keeps_its_rules_until_it_is_fitted_again(refitted, tokens):
    vectorizer = pickle.loads((DATA / "pickles" / "vectorizer-1.pkl").read_bytes())
    if refitted:
        vectorizer = pickle.loads(pickle.dumps(vectorizer.set_params(model=MODEL).fit([])))
    assert_close(vectorizer.transform([TEXT]), load(MODEL).embed([tokens], "average", "mean"))


@pytest.mark.parametrize("language", CUT)
def test_queries_keep_the_second_rules_and_their_languages_spelling(language, capsys):
    for flags in [], ["--language", language]:
        given = str(SECOND / f"{language}.hdf5"), "--model", str(MODEL), "--in", SENTENCE
        assert main(["neighbors", *given, *flags]) == 0
        assert capsys.readouterr().out.splitlines()[0] == f"1.0000\t0\t{CUT[language]}"


def test_so_does_an_unfinished_job(tmp_path):
    shutil.copytree(SECOND, tmp_path, dirs_exist_ok=True)
    flags = "--tokenize", "--language", "English", "--pool", "mean", "--resume"
    found = embedded(tmp_path / "in.txt", tmp_path / "out.hdf5", *flags)
    assert_identical(found, read(SECOND / "english.hdf5"))
    flags = "--tokenize", "--word", "cat", "--resume"
    found = embedded(tmp_path / "in.txt", tmp_path / "word.npz", *flags)
    assert found["0/tokens"].tolist() == CUT["en"].split()


def test_so_do_a_task_folder_and_a_vectorizer(tmp_path, capsys):
    tokens, task = CUT["english"].split(), transfer.load(SECOND / "task", model=MODEL)
    for options in {}, {"tokenize": True}, {"tokenize": True, "language": "English"}:
        assert task.predict([SENTENCE], **options)[0]["tokens"] == tokens
    for flags in [], ["--tokenize"], ["--tokenize", "--language", "English"]:
        given = SECOND / "task", SECOND / "in.txt", "--model", MODEL, "--json", *flags
        assert main(["predict", *map(str, given)]) == 0
        assert json.loads(capsys.readouterr().out.splitlines()[0])["tokens"] == tokens
    vectorizer = pickle.loads((SECOND / "vectorizer.pkl").read_bytes())
    assert_close(vectorizer.transform([SENTENCE]), load(MODEL).embed([tokens], "average", "mean"))
