"""A word's uses, as `embed`, `fill` and `neighbors` choose them."""

import subprocess
import sys

import numpy as np
import pytest

from flash_elmo import load
from flash_elmo.cli import main
from flash_elmo.formats.records import Record
from flash_elmo.text.targets import Selection, Targets
from tests.command import MODEL, write_text
from tests.helpers import ROOT, assert_close

TREEBANK = [
    "She/she/PRON said/say/VERB no/no/INTJ",
    "They/they/PRON play/play/VERB a/a/DET play/play/NOUN",
    "Nothing/nothing/PRON here/here/ADV",
    "Saying/say/VERB so/so/ADV he/he/PRON plays/play/VERB",
]
FORMS = [[word.split("/")[0] for word in line.split()] for line in TREEBANK]


@pytest.fixture
def treebank(tmp_path):
    lines = []
    for sentence in TREEBANK:
        for number, word in enumerate(sentence.split(), 1):
            lines.append("\t".join([str(number), *word.split("/"), *"______"]))
        lines.append("")
    (path := tmp_path / "a.conllu").write_text("\n".join(lines))
    return path


@pytest.fixture
def run(capsys):
    def run(*given, status=0, model=MODEL):
        assert main([*map(str, given), "--model", str(model)]) == status
        said = capsys.readouterr()
        return [line.split("\t") for line in said.out.splitlines()], said.err

    return run


@pytest.mark.parametrize(
    "language, target, same, other",
    [
        ("tr", "\u0131ş\u0131k", "IŞIK", "işik"),
        ("tr", "iki", "I\u0307KI\u0307", "IKI"),
        ("el", "λόγος", "ΛΟΓΟΣ", "λογος"),
        (None, "it", "IT", "\u0131t"),
        (None, "café", "CAFE\u0301", "CAFE"),
    ],
)
def test_letter_case_follows_the_language(language, target, same, other):
    assert Targets([target], language=language).uses_among([other, same]) == [(1, target)]


def test_the_sample_is_even_and_of_the_size_that_was_asked_for():
    for count in range(1, 40):
        for most in range(1, count + 2):
            kept = [i for i in range(count) if Targets("a", max_uses=most).keeps(i, count)]
            size = min(most, count)
            assert kept == [(2 * k + 1) * count // (2 * size) for k in range(size)]


def test_each_target_is_sampled_and_counted_alone():
    records = [Record(str(i), ["a", "b" if i == 9 else "b,"]) for i in range(10)]
    selection = Selection(Targets(["A", "a", "b", "c"], max_uses=2), iter(records))
    found = [(record.key, uses) for record, uses in selection]
    assert found == [("2", [(0, "A")]), ("7", [(0, "A")]), ("9", [(1, "b")])]
    first, second, third = selection.report()
    assert (first, third) == ("A: 10 uses, 2 kept", "c: 0 uses")
    assert second.startswith("b: 1 use. Punctuation is joined to 9 more")


def test_embed_stores_the_vector_of_each_form_with_its_lemma(run, treebank, tmp_path):
    (lemmas := tmp_path / "lemmas").write_text("\ufeffsay\r\n\n play_VERB \nplay\nfly\n", "utf-8")
    _, said = run("embed", treebank, tmp_path / "a.npz", "--lemmas-file", lemmas, "--matrix")
    assert all(x in said for x in ["say: 2 uses", "play_VERB: 2 uses", "play: 3", "fly: 0 uses"])
    wanted = [(0, 1, "say"), (1, 1, "play"), (1, 1, "play_VERB"), (1, 3, "play"), (3, 0, "say")]
    wanted += [(3, 3, "play"), (3, 3, "play_VERB")]
    vectors = load(MODEL).embed(FORMS)
    with np.load(tmp_path / "a.npz") as file:
        assert (
            list(zip(map(int, file["keys"]), file["places"], file["targets"], strict=True))
            == wanted
        )
        assert_close(file["vectors"], np.stack([vectors[key][:, at] for key, at, _ in wanted]))


def test_fill_names_each_target(run, treebank):
    flags = "--lemma", "say", "--lemma", "play", "--max-uses", 1, "--candidates", "is,are"
    rows, _ = run("fill", "--file", treebank, *flags, "--top", 1, model="mini")
    assert [(*row[:2], row[-1]) for row in rows] == [("1", "3", "play"), ("3", "0", "say")]


@pytest.mark.parametrize("name", [None, "a.h5", "a.npz", "a.parquet"])
def test_neighbors_compares_the_uses_of_each_lemma(run, treebank, tmp_path, name):
    lemmas, corpus = ("--lemma", "say", "--lemma", "play_VERB"), treebank
    if name:
        run("embed", treebank, corpus := tmp_path / name, *lemmas, "--lemma", "play")
    rows, _ = run("neighbors", corpus, *lemmas, "--in", "Saying so he plays")
    assert [row[1:] for row in rows] == [
        ["3", "[Saying] so he plays", "say"],
        ["0", "She [said] no", "say"],
        ["3", "Saying so he [plays]", "play_VERB"],
        ["1", "They [play] a play", "play_VERB"],
    ]
    assert rows[0][0] == rows[2][0] == "1.0000"
    assert len(run("neighbors", corpus, *lemmas, "--queries", treebank, "--max-uses", 1)[0]) == 4
    assert len(run("neighbors", corpus, "--word", "play", "--in", "play")[0]) == 2


def test_turkish_case_in_tokenised_text_and_in_its_stored_vectors(run, tmp_path):
    text = write_text(tmp_path / "a.txt", [["IŞIK", "var"], ["işik"]])
    word = "--word", "\u0131ş\u0131k"
    run("embed", text, tmp_path / "a.h5", *word, "--language", "Turkish")
    for corpus in [text, "--language", "tr"], [tmp_path / "a.h5"]:
        rows, _ = run("neighbors", *corpus, *word, "--in", "IŞIK var")
        assert [row[2] for row in rows] == ["[IŞIK] var"]


@pytest.mark.parametrize(
    "flags, listed, message",
    [
        (["--lemma", "say"], "", "Only CoNLL-U has lemmas"),
        (["--lemma", "say", "--word", "a"], "", "--word cannot go with lemmas"),
        (["--max-uses", "3"], "", "--max-uses needs --word"),
        (["--word", "a b"], "", "takes one word"),
        (["--words-file", "list"], "\n \n", "list is empty"),
        (["--words-file", "list"], "a\nb\t12\n", "line 2, has several columns"),
    ],
)
def test_bad_targets(run, tmp_path, monkeypatch, flags, listed, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list").write_text(listed)
    text = write_text(tmp_path / "a.txt", FORMS)
    assert message in run("neighbors", text, "--in", "a", *flags, status=2)[1]


@pytest.mark.slow
def test_the_example_ranks_first_the_word_whose_use_changed(tmp_path):
    same = ["The dog barked .", "A dog ran home ."]
    old = [*same, "They play chess .", "We play games ."]
    new = [*same, "She wrote a play .", "The play was long ."]
    files = [write_text(tmp_path / x[0], map(str.split, x[1])) for x in [("a", old), ("b", new)]]
    words = write_text(tmp_path / "words", [["dog"], ["play"], ["chess"]])
    script, picture = ROOT / "examples" / "word_change.py", tmp_path / "plot.png"
    command = [sys.executable, script, *files, picture, "--words-file", words]
    rows = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
    assert [row[1:] for row in rows] == [["2", "2", "play"], ["2", "2", "dog"]]
    assert float(rows[0][0]) > 0.1 and rows[1][0] == "0.0000" and picture.exists()
