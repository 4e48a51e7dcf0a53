"""`flash-elmo convert` on files that TensorFlow wrote, and `ElmoModel` against simple_elmo."""

import json
import pickle
import shutil
from collections import Counter
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from bench.packages import installed
from flash_elmo import load
from flash_elmo.checkpoints import seeded, tf_checkpoint
from flash_elmo.cli import main
from flash_elmo.compat import ElmoModel
from tests.compat.helpers import python
from tests.helpers import ROOT, TEXT, TINY, assert_close

TEXTS = TEXT[:5]
CELL = "RNN_1/RNN/MultiRNNCell/Cell0/LSTMCell"
# Runs each of a list of command lines in one interpreter, since TensorFlow is slow to import.
CONVERT = """
import contextlib, io, json, sys
from flash_elmo.cli import main
for arguments in json.loads(sys.argv[1]):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        status = main(["convert", *arguments.split()])
    print(json.dumps([status, said.getvalue()]))
"""


def slow(test):
    return pytest.mark.slow(pytest.mark.xdist_group("tensorflow")(test))


def tensorflow():
    return installed("tensorflow-cpu==2.22.0", dependencies=True)


def convert(folder, *commands):
    done = python(
        "-c", CONVERT, json.dumps(commands), cwd=folder, path=[tensorflow()], offline=True
    )
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorflow")
    for name in "trained", "dumped":
        (folder / name).mkdir()
    # The published vocabulary has its marks in this order.
    words = ["</S>", "<S>", "<UNK>", *dict(Counter(chain(*TEXT)).most_common(60)), "", "1\u00a02"]
    (folder / "trained" / "vocab.txt").write_text("".join(f"{x}\n" for x in words), "utf-8")
    (folder / "corpus.txt").write_text("\n".join(map(" ".join, TEXT)), "utf-8")
    options = seeded.options(TINY) | {
        "bidirectional": True,
        "dropout": 0.1,
        "all_clip_norm_val": 10.0,
        "n_epochs": 3,
        "n_train_tokens": 400,
        "batch_size": 4,
        "n_tokens_vocab": len(words),
        "unroll_steps": 3,
        "n_negative_samples_batch": 8,
    }
    options["char_cnn"]["n_characters"] = 261
    (folder / "job.json").write_text(json.dumps([options, TEXTS]))
    others = [installed(name) for name in ("tf_keras==2.22.0", "simple_elmo==0.9.2")]
    path = [tensorflow(), *others, installed("smart_open", dependencies=True)]
    python(ROOT / "tests/cli/tensorflow_peer.py", cwd=folder, path=path, offline=True)
    (folder / "trained" / "checkpoint").write_text('model_checkpoint_path: "/gone/model.ckpt-1"')
    shutil.make_archive(folder / "hub", "gztar", folder / "hub")
    lent = "--out module --options original"
    said = convert(folder, "trained --out model", "hub.tar.gz --out module", f"hub.tar.gz {lent}")
    assert [status for status, _ in said] == [0, 2, 0], said
    assert "warning" not in said[0][1] and "--options original" in said[1][1]
    return folder


@pytest.fixture(scope="module")
def theirs(folder):
    return pickle.loads((folder / "results.pickle").read_bytes())


@slow
@pytest.mark.parametrize("name", ["model", "module"])
def test_the_vectors_are_tensorflows(folder, theirs, name):
    first_batch = theirs["all", False][0][:3]
    for found, wanted in zip(load(folder / name).embed(TEXTS[:3]), first_batch, strict=True):
        assert_close(found, wanted[:, : found.shape[1]])


@slow
def test_the_scores_are_tensorflows_and_a_blank_can_be_filled(folder, theirs, capsys):
    (folder / "one.txt").write_text(" ".join(TEXTS[0]), "utf-8")
    assert main(["score", str(folder / "one.txt"), "--model", str(folder / "model")]) == 0
    found = [float(number) for number in capsys.readouterr().out.split("\t")[:2]]
    assert found == pytest.approx(theirs["scores"], abs=1e-3)
    assert main(["fill", "the ___ .", "--model", str(folder / "model")]) == 0
    assert capsys.readouterr().out


@slow
@pytest.mark.parametrize("warmup", [True, False])
@pytest.mark.parametrize("layers", ["all", "top", "average"])
def test_elmo_model_against_simple_elmo(folder, theirs, layers, warmup):
    model = ElmoModel()
    assert model.load(directory=folder / "dumped", max_batch_size=3) == theirs["loaded"]
    sizes = [model.batch_size, model.max_chars, model.vector_size, model.n_layers]
    assert sizes == theirs["attributes"]
    vectors, means = theirs[layers, warmup]
    found = model.get_elmo_vectors(TEXTS, warmup, layers)
    assert (found.shape, found.dtype) == (vectors.shape, vectors.dtype)
    for ours, wanted, tokens in zip(found, vectors, TEXTS, strict=True):
        assert_close(ours[..., : len(tokens), :], wanted[..., : len(tokens), :])
    if layers != "all":  # docs/migrating.md says why the other averages differ
        longest = np.argmax([len(tokens) for tokens in TEXTS[:3]])
        assert_close(model.get_elmo_vector_average(TEXTS, warmup, layers)[longest], means[longest])


@slow
def test_substitutes_against_simple_elmo_where_it_has_the_whole_context(folder, theirs):
    model = ElmoModel()
    model.load(folder / "model", full=True)
    found = model.get_elmo_substitutes([" ".join(tokens) for tokens in TEXTS], 4, False)
    assert len(theirs["substitutes"]) >= 4
    for ours, wanted in zip(found, theirs["substitutes"], strict=False):  # it may drop the last
        assert [entry["word"] for entry in ours] == [entry["word"] for entry in wanted]
        for place, side in (0, "forward"), (-1, "backward"):
            mine, its = (
                dict(zip(x[place][side]["candidate_words"], x[place][side]["logp"], strict=True))
                for x in (ours, wanted)
            )
            assert mine == pytest.approx(its, abs=2e-4)  # each is rounded to four places


@slow
def test_other_sources_and_refusals(folder, tmp_path):
    bare = shutil.copytree(folder / "trained", tmp_path / "bare")
    words = (bare / "vocab.txt").read_text("utf-8")
    (bare / "vocab.txt").unlink()
    (tmp_path / "saved.txt").write_text(words + "\n", "utf-8-sig", newline="\r\n")
    (tmp_path / "short.txt").write_text("<S>\n</S>\n<UNK>\n")
    latest = max(bare.glob("*.index"), key=lambda file: int(file.stem.rpartition("-")[2]))
    for data in shutil.copytree(bare, tmp_path / "cut").glob("*.data-*"):
        data.write_bytes(data.read_bytes()[:100])
    shutil.copytree(bare, tmp_path / "pavlov" / "saves" / "epochs" / "0")
    (tmp_path / "pavlov/saves/epochs/0/options.json").rename(tmp_path / "pavlov/options.json")
    counted = "".join(f"{word}\t2\n" if word else "\n" for word in words.split("\n")[:-1])
    (tmp_path / "pavlov" / "vocab.txt").write_text(counted, "utf-8")
    Path(shutil.make_archive(tmp_path / "2", "gztar", tmp_path, "pavlov")).rename(tmp_path / "2")
    cases = {
        "2 --out c": (0, "a softmax over 65 words"),
        "bare --out a": (0, "the softmax is left out"),
        "bare --out ./a": (2, "Use --force"),
        f"bare/{latest.stem} --out a --force --vocab saved.txt": (0, "a softmax over 65 words"),
        "bare --out b --vocab short.txt": (2, "has 3 words, but the softmax has 65"),
        "bare --out bare --force": (2, "would be lost"),
        "bare --out a --force --options a/options.json": (2, "is an input too"),
        "cut --out b": (2, "is incomplete"),
        "a --out b": (2, "need no converting"),
        "absent --out b": (2, "There is no file or folder absent"),
    }
    for (status, said), wanted in zip(convert(tmp_path, *cases), cases.values(), strict=True):
        assert status == wanted[0] and wanted[1] in said, said
    assert not list(tmp_path.glob("b.*")) and not (tmp_path / "b").exists()
    for name in "vocab.txt", "weights.hdf5", "softmax.hdf5":
        for out in "a", "c":
            assert (tmp_path / out / name).read_bytes() == (folder / "model" / name).read_bytes()


@pytest.mark.parametrize(
    "variable, name",
    [
        ("lm/RNN_1/rnn/multi_rnn_cell/cell_0/lstm_cell/projection/kernel", f"{CELL}/W_P_0"),
        ("lm/RNN_1/rnn/multi_rnn_cell/cell_0/lstm_cell/biases", f"{CELL}/B"),
        ("lm/RNN_1/rnn/lstm_cell/kernel", f"{CELL}/W_0"),
        (f"lm/{CELL}/W_P_0", f"{CELL}/W_P_0"),
        ("bilm/RNN_1/RNN/MultiRNNCell/Cell0/rnn/lstm_cell/bias", f"{CELL}/B"),
        ("bilm/CNN_high_1/b_carry", "CNN_high_1/b_carry"),
        ("lm/RNN_1/rnn/multi_rnn_cell/cell_0/lstm_cell/kernel/Adagrad", None),
        ("lm/softmax/W/Adagrad", None),
        ("bilm/Variable_3", None),
    ],
)
def test_the_names_of_each_generation_of_tensorflow(variable, name):
    assert tf_checkpoint._published_name(variable) == name


def test_without_tensorflow_the_extra_is_named(monkeypatch, capsys):
    monkeypatch.setattr("flash_elmo.cli.arguments.find_spec", lambda name: None)
    assert main(["convert", "anything", "--out", "model"]) == 2
    assert "flash-elmo[tensorflow]" in capsys.readouterr().err
