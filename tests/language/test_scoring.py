"""`score` and `fill`."""

import math
import os
import pickle
import re
import shutil
import subprocess
import sys
from unittest.mock import ANY

import h5py
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.cli import main
from tests.command import write_text
from tests.helpers import TEXT
from tests.language.plain import plain_scores
from tests.training.runs import NOISES

SENTENCES = [["The", "dog", "barked", "."], ["owl"], ["The", "yak", "mooed", "\x1b[2J", "."]]


def rows(capsys, *arguments):
    assert main(list(map(str, arguments))) == 0
    said = capsys.readouterr()
    return [line.split("\t") for line in said.out.splitlines()], said.err


def numbers(row):
    return pytest.approx([float(x) for x in row[:2]], abs=1e-3)


def test_each_line_has_its_scores_and_the_file_its_perplexity(toy, tmp_path, capsys):
    text = write_text(tmp_path / "text", [SENTENCES[0], [], *SENTENCES[1:]])
    found, summary = rows(capsys, "score", text, "--model", toy)
    assert found.pop(1) == [""]
    wanted = [plain_scores(toy, sentence) for sentence in SENTENCES]
    assert wanted == [numbers(row) for row in found]
    assert found[2][2:] == ["2", r"The yak mooed \x1b[2J ."]
    both = [math.exp(-sum(side) / 13) for side in zip(*wanted, strict=True)]
    said = re.match(r"Perplexity: (\S+) forward, (\S+) backward \(13 ", summary)
    assert list(map(float, said.groups())) == pytest.approx(both, rel=1e-5)


@pytest.mark.parametrize("unknown", ["spell", "unk"])
def test_python_scores_as_the_command_does(toy, unknown):
    model = pickle.loads(pickle.dumps(load(toy)))
    scores = model.score(iter(SENTENCES), unknown=unknown)
    for sentence, found in zip(SENTENCES, scores, strict=True):
        assert (found.forward, found.backward) == numbers(plain_scores(toy, sentence, (), unknown))
        assert found.predictions == len(sentence) + 1
    assert [score.unknown for score in scores] == [0, 0, 2]


@given(st.lists(st.sampled_from(["The", "Dog", "cow", "mooed", "yak", "."]), min_size=1), st.data())
def test_fill_ranks_the_other_words_by_their_whole_sentences(toy, tokens, data):
    at, model = data.draw(st.integers(0, len(tokens) - 1)), load(toy)
    model.warm_up(data.draw(st.sampled_from([[], SENTENCES])))
    words = (toy / "vocab.txt").read_text().split()[3:]
    words = [word for word in words if word.lower() != tokens[at].lower()]
    scores = model.score([*tokens[:at], word, *tokens[at + 1 :]] for word in words)
    shares = torch.tensor([(x.forward + x.backward) / 2 for x in scores]).softmax(0).tolist()
    first, _, again = model.fill([tokens, ["x"], tokens], [at, 0, at - len(tokens)], top=99)
    assert dict(first) == pytest.approx(dict(zip(words, shares, strict=True)), abs=1e-4)
    assert first == again == sorted(first, key=lambda pair: -pair[1])


def test_fill_ranks_all_of_the_callers_words_and_the_one_in_place(toy):
    model, sentences = load(toy), [["The", "cow", "mooed", "."], ["The", "___", "barked"]]
    words = [*model.vocabulary[3:], "yak", "cow"]
    for tokens, found in zip(sentences, model.fill(sentences, [1, -2], None, words), strict=True):
        totals = [sum(plain_scores(toy, [tokens[0], x, *tokens[2:]])) / 2 for x in words[:-1]]
        shares = dict(zip(words[:-1], torch.tensor(totals).softmax(0).tolist(), strict=True))
        assert dict(found) == pytest.approx(shares, abs=1e-4)
        assert found == sorted(found, key=lambda pair: -pair[1]) and len(found) == len(shares)
    assert model.fill(sentences, [1, 1], 1, iter(words)) == [[("cow", ANY)], [("dog", ANY)]]


def test_only_the_models_own_candidates_stop_at_ten(capsys):
    model, use = load(), ([["a", "b"]], [1])
    assert len(model.fill(*use, candidates=12)[0]) == 10
    assert len(model.fill(*use, candidates=model.vocabulary[3:15])[0]) == 12
    for text in "is,are", "is, are", "are is":
        found, _ = rows(capsys, "fill", "The prices ___ high .", "--candidates", text)
        assert [row[1] for row in found] == ["are", "is"]
    for text in "is", "-1", "2.5":
        with pytest.raises(SystemExit):
            main(["fill", "___", "--candidates", text])
        assert "nor two or more words" in capsys.readouterr().err


def test_fill_neither_uses_nor_changes_carried_state(toy):
    carrying, other = load(toy, stateful=True), load(toy, stateful=True)
    assert carrying.score(SENTENCES) == other.score(SENTENCES)
    (found,), (wanted,) = (model.fill(SENTENCES[:1], [1]) for model in (carrying, load(toy)))
    assert dict(found) == pytest.approx(dict(wanted), abs=1e-4)
    carrying.fill(SENTENCES[:1], [1], candidates=["cow", "dog"])
    assert carrying.score(SENTENCES) == other.score(SENTENCES)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (([["a"]], 0), "must be a list"),
        (([["a"]], []), "1 sentences, but 0 positions"),
        (([["a"], ["b"]], [0, 1]), r"positions\[1\] is 1, but its sentence has 1 tokens"),
        (([["a"]], ["a"]), "is 'a'"),
        (([["a"], ["a"] * 200_000], [0, 0]), r"sentences\[1\] has 200,000 tokens, so 13 cand"),
        (([["a"]], [0], 1, -1), "candidates must be"),
        (([["a"]], [0], 0), "top must be"),
        (([["a"]], [0], 1, 2.5), "candidates must be"),
        (([["a"]], [0], 1, "cow"), "a number or a list of words"),
        (([["a"]], [0], 1, []), "no words"),
        (([["a"]], [0], 1, ["cow", "a cow"]), "one token, but one is 'a cow'"),
        (([["a"]], [0], 1, ["cow", math.nan]), "one token, but one is nan"),
    ],
)
def test_bad_arguments_to_fill(toy, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        load(toy).fill(*arguments)


def test_a_warmed_up_and_a_carried_state(toy, tmp_path, capsys):
    text = write_text(tmp_path / "text", [SENTENCES[2]] * 64 + [SENTENCES[0]])
    warm = write_text(tmp_path / "warm", SENTENCES[:2])
    for flags, before in [(["--warm-up", warm], SENTENCES[:2]), (["--stateful"], SENTENCES[2:])]:
        last = rows(capsys, "score", text, "--model", toy, *flags)[0][-1]
        assert plain_scores(toy, SENTENCES[0], before) == numbers(last)
        assert plain_scores(toy, SENTENCES[0]) != numbers(last)


def test_raw_text_and_a_zipped_model(toy, tmp_path, capsys):
    archive = shutil.make_archive(tmp_path / "model", "zip", toy.parent, toy.name)
    (tmp_path / "raw").write_bytes(b"\xef\xbb\xbfThe dog barked.\r\n")
    (row,), _ = rows(capsys, "score", tmp_path / "raw", "--model", archive, "--tokenize")
    assert plain_scores(toy, SENTENCES[0]) == numbers(row)


def test_a_pipe_gets_utf8_and_may_close_early(toy, tmp_path):
    text = write_text(tmp_path / "text", [["猫"], *TEXT * 200])
    command = [sys.executable, "-m", "flash_elmo", "score", text, "--model", toy]
    pipe, env = subprocess.PIPE, os.environ | {"PYTHONIOENCODING": "ascii"}
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, env=env) as process:
        assert process.stdout.readline().decode().split()[-1] == "猫"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("animal, noise", NOISES.items())
def test_a_blank_is_filled_from_either_side(toy, capsys, animal, noise):
    for sentence, word in [(f"The ___ {noise} .", animal), (f"The {animal} _____.", noise)]:
        found, _ = rows(capsys, "fill", sentence, "--model", toy, "--top", 99)
        assert found[0][1] == word and float(found[0][0]) > 0.8
        assert len(found) == 10  # the whole vocabulary but for the marks and <UNK>
        assert sum(float(row[0]) for row in found) == pytest.approx(1, abs=1e-3)


def test_substitutes_for_each_use_in_a_file(toy, tmp_path, capsys):
    (raw := tmp_path / "raw").write_text(
        "The Dog mooed. The cat purred.\n\ndog dog\nThe ____ mooed."
    )
    flags = "--model", toy, "--top", 1, "--file", raw
    found, _ = rows(capsys, "fill", *flags, "--word", "dog", "--split-sentences")
    assert [row[:2] for row in found] == [["0.0", "1"], ["2.0", "0"], ["2.0", "1"]]
    assert found[0][3] == "cow"
    assert rows(capsys, "fill", *flags, "--tokenize")[0] == [["3", "1", ANY, "cow"]]
    assert rows(capsys, "fill", "The dog mooed .", *flags[:4], "--word", "DOG")[0] == [
        ["1", ANY, "cow"]
    ]
    assert main(["fill", *map(str, flags), "--word", "purred"]) == 2
    assert "seems to be raw text" in capsys.readouterr().err
    assert main(["fill", *map(str, flags), "--word", "purred", "--no-tokenize"]) == 2
    assert "has no 'purred'. If the text is raw, add --tokenize" in capsys.readouterr().err


def test_proteins_are_scored_by_residue_and_named_by_id(toy, tmp_path, capsys):
    (fasta := tmp_path / "a.fasta").write_text(">P1 note\nMK\nV\n")
    (row,), _ = rows(capsys, "score", fasta, "--model", toy)
    assert (plain_scores(toy, list("MKV")), row[3]) == (numbers(row), "P1")


def test_the_candidates_come_from_both_sides(toy, capsys):
    flags = "--model", toy, "--top", 1, "--candidates", 1
    for sentence, word in [("The ___ mooed .", "cow"), ("The owl ___ .", "hooted")]:
        assert rows(capsys, "fill", sentence, *flags)[0] == [["1.0000", word]]


@pytest.mark.parametrize(
    "sentence, message",
    [
        ("a _ b", "has 0 blanks"),
        ("___ ___", "has 2 blanks"),
        ("a " * 50_000 + "___", "The sentence has 50,001 tokens, so 40 candidates"),
        (
            '"Well, then," he said, opening the ___ door.',
            "--tokenize to cut it into tokens, or --no",
        ),
    ],
    ids=range(4),
)
def test_bad_sentences(capsys, sentence, message):
    assert main(["fill", sentence]) == 2
    assert message in capsys.readouterr().err


def edit(file, change):
    with h5py.File(file, "r+") as datasets:
        change(datasets)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda top: (top / "softmax.hdf5").unlink(), "has no softmax.hdf5"),
        (lambda top: (top / "vocab.txt").unlink(), "has no vocab.txt"),
        (lambda top: (top / "softmax.hdf5").write_text("x"), "damaged"),
        (lambda top: (top / "vocab.txt").write_text("<S>\n"), "not trained with"),
        (lambda top: edit(top / "softmax.hdf5", lambda f: f.pop("softmax/b")), "no softmax/b"),
        (
            lambda top: edit(top / "softmax.hdf5", lambda f: f.attrs.update(format_version=2)),
            "newer",
        ),
    ],
)
def test_a_model_without_its_own_softmax_is_refused(toy, tmp_path, capsys, damage, message):
    damage(model := shutil.copytree(toy, tmp_path / "model"))
    for command in (["fill", "___"], ["score", write_text(tmp_path / "text", SENTENCES)]):
        assert main([*map(str, command), "--model", str(model)]) == 2
        assert message in capsys.readouterr().err
    loaded = pickle.loads(pickle.dumps(load(model)))
    assert len(loaded.embed(SENTENCES)) == 3
    with pytest.raises(ValueError, match=message):
        loaded.score(SENTENCES)


def test_a_vocabulary_saved_again_on_windows(toy, tmp_path, capsys):
    words = shutil.copytree(toy, tmp_path / "model") / "vocab.txt"
    words.write_text(words.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    ours, wanted = (rows(capsys, "fill", "___", "--model", x) for x in (words.parent, toy))
    assert ours == wanted
