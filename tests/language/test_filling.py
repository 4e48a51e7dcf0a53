"""How `fill` saves work, and how its command finds the places."""

import runpy
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from flash_elmo import load
from flash_elmo.checkpoints.softmax import Softmax, Vocabulary
from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.cli import main
from flash_elmo.model import Model
from flash_elmo.settings import Settings
from tests.helpers import ROOT
from tests.language.test_scoring import rows

WINE = ["After", "dinner", "she", "poured", "a", "glass", "of", "milk", "for", "him", "too", "."]


@pytest.fixture(scope="module")
def mini():
    return load()


@pytest.mark.parametrize("place", [0, 2, 7, 11])
def test_the_finalists_are_judged_by_their_whole_sentences(mini, place, monkeypatch):
    monkeypatch.setattr("flash_elmo.language.filling.finalists", lambda *_: 4)
    (found,) = mini.fill([WINE], [place], candidates=20)
    scores = mini.score([*WINE[:place], word, *WINE[place + 1 :]] for word, _ in found)
    totals = torch.tensor([(x.forward + x.backward) / 2 for x in scores], dtype=torch.float64)
    assert [share for _, share in found] == pytest.approx(totals.softmax(0).tolist(), abs=1e-4)
    assert len(found) == 4


def test_dropping_candidates_keeps_the_best_and_saves_predictions(mini, monkeypatch):
    counts, output = [], mini._language_model().output
    sound = output.of_targets
    monkeypatch.setattr(output, "of_targets", lambda x, y: counts.append(len(y)) or sound(x, y))
    (found,) = mini.fill([WINE], [7], candidates=150)
    assert sum(counts) == 150 * 2 + 45 * 4 + 40 * 7
    (whole,) = mini.fill([WINE], [7], top=150, candidates=150)
    assert len(whole) == 150 and list(dict(found)) == list(dict(whole[:10]))


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_no_candidates_ranks_by_the_two_predictions_alone(toy, backend):
    model, short = load(toy, backend=backend), ["The", "COW", "mooed", "."]
    sentences, places = [short, ["owl"], short] * 12, [1, 0, 3] * 12
    rankings = model.fill(sentences, places, top=99, candidates=0)
    for tokens, at, found in list(zip(sentences, places, rankings, strict=True))[-3:]:
        words = [x for x in model.vocabulary[3:] if x != tokens[at].lower()]
        scores = model.score_tokens([*tokens[:at], word, *tokens[at + 1 :]] for word in words)
        shares = torch.tensor([(x.forward[at] + x.backward[at]) / 2 for x in scores]).softmax(0)
        assert dict(found) == pytest.approx(
            dict(zip(words, shares.tolist(), strict=True)), abs=1e-4
        )
        assert found == sorted(found, key=lambda pair: -pair[1])
    assert dict(model.fill([short], [1], 2, 0)[0]) == pytest.approx(dict(rankings[0][:2]), abs=1e-5)


def test_a_few_residues_at_one_place_of_a_long_protein(toy, tmp_path, capsys):
    (table := tmp_path / "a.csv").write_text(f"id,text\n=P1,{'mk' * 400}___V\n")
    flags = "--model", toy, "--residues", "--candidates", "A,C,D"
    found, _ = rows(capsys, "fill", "--file", table, "--key-column", "id", *flags)
    assert [row[:2] for row in found] == [["'=P1", "800"]] * 3
    assert rows(capsys, "fill", f"{'MK' * 400}___V", *flags)[0] == [row[2:] for row in found]


@pytest.mark.parametrize(
    "raw, cut",
    [
        ("The ___'s ruling was final.", "The ___ 's ruling was final ."),
        ('He left. ___ said, "No."', 'He left . </S> <S> ___ said , " No . "'),
        ("They (_____) left.", "They ( ___ ) left ."),
    ],
)
def test_a_blank_is_cut_as_a_word_is(tmp_path, capsys, raw, cut):
    (file := tmp_path / "raw.txt").write_text(raw)
    flags = "--candidates", 0, "--top", 2
    wanted, _ = rows(capsys, "fill", cut, *flags)
    assert rows(capsys, "fill", raw, "--tokenize", *flags)[0] == wanted
    found, _ = rows(capsys, "fill", "--file", file, "--tokenize", *flags)
    assert found == [
        ["0", str(cut.replace("</S> <S>", "").split().index("___")), *row] for row in wanted
    ]


def test_several_words_and_lemmas(toy, tmp_path, capsys):
    flags = "--model", toy, "--top", 1
    found, _ = rows(capsys, "fill", "The dog mooed .", "--word", "mooed", "--word", "dog", *flags)
    assert [(x[0], *x[2:]) for x in found] == [("1", "cow", "dog"), ("2", "barked", "mooed")]
    words = [("The", "the", "DET"), ("cow", "cow", "NOUN"), ("barked", "bark", "VERB")]
    lines = [f"{i}\t" + "\t".join([*word, *"______"]) + "\n" for i, word in enumerate(words, 1)]
    (file := tmp_path / "a.conllu").write_text("".join([*lines, "\n"]) * 5)
    found, _ = rows(capsys, "fill", "--file", file, "--lemma", "bark_VERB", "--max-uses", 2, *flags)
    assert [(x[1], *x[3:]) for x in found] == [("2", "mooed", "bark_VERB")] * 2
    assert main(["fill", "a ___", "--lemma", "a"]) == 2
    assert "--lemma needs --file" in capsys.readouterr().err


def test_the_command_says_among_which_words_the_shares_are(capsys):
    _, said = rows(capsys, "fill", "___", "--candidates", 100)
    assert "among the best 40 of 100 candidates" in said


def test_the_mutation_scan(toy, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    weights, softmax = read_with_softmax(toy)
    words, rng = ["<S>", "</S>", "<UNK>", *"ACDEFGHIKLMNPQRSTVWY"], np.random.default_rng(0)
    matrix = rng.standard_normal((23, softmax.weight.shape[1]), np.float32)
    model = Model("", weights, Settings(), softmax=Softmax(matrix, matrix[:, 0], Vocabulary(words)))
    monkeypatch.setattr("flash_elmo.load", lambda _: model)
    table, picture = tmp_path / "scan.csv", tmp_path / "scan.png"
    monkeypatch.setattr(sys, "argv", ["", "model", "mka", str(table), str(picture)])
    runpy.run_path(str(ROOT / "examples" / "mutation_scan.py"))
    scores = pd.read_csv(table, index_col="mutant").score
    assert len(scores) == 3 * 19 and "K2K" not in scores and picture.stat().st_size
    mutant, given = ((x.forward + x.backward) / 2 for x in model.score([list("MGA"), list("MKA")]))
    assert scores["K2G"] == pytest.approx(mutant - given, abs=1e-3)
