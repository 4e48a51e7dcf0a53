"""`validate --against`, on files of AllenNLP's vectors, and the published distance."""

import json
import shutil

import h5py
import numpy as np
import pytest

from flash_elmo.checkpoints import seeded
from flash_elmo.checkpoints.published import MODELS
from flash_elmo.cli import main
from flash_elmo.diagnostics import allennlp_checks
from tests.compat.helpers import allennlp_embedder, in_batches, run_elmo
from tests.helpers import TEXT

LINES = [" ".join([*TEXT[i % len(TEXT)][:4], str(i)]) for i in range(140)]
PICKS = {"all": lambda x: x, "top": lambda x: x[2], "average": lambda x: x.sum(0) / 3}


@pytest.fixture
def old(allennlp, odd, tmp_path):
    """Writes in.txt, and old.hdf5 as `allennlp elmo` lays it out."""

    def write(layers="all", size=64, keys="numbers", lines=LINES, files=odd):
        (tmp_path / "in.txt").write_text("\n".join(lines), encoding="utf-8")
        vectors = in_batches(allennlp_embedder(allennlp, files), [x.split() for x in lines], size)
        names = lines if keys == "sentences" else [str(i) for i in range(len(lines))]
        with h5py.File(tmp_path / "old.hdf5", "w") as file:
            file.update(zip(names, map(PICKS[layers], vectors), strict=True))
            if keys == "numbers":
                file["sentence_to_index"] = [json.dumps(dict(zip(lines, names, strict=True)))]

    return write


@pytest.fixture
def validate(odd_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, model=odd_folder, against=("--against", "old.hdf5", "--text", "in.txt")):
        capsys.readouterr()
        status = main(["validate", "--model", str(model), "--max-tokens", "9", *against, *flags])
        return status, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    "layers, keys, names",
    [
        ("all", "numbers", ["old layer 0", "old layer 1", "old layer 2"]),
        ("top", "sentences", ["old top"]),
        ("average", "forgotten", ["old average"]),
    ],
)
def test_each_layout_passes(old, validate, layers, keys, names):
    old(layers, keys=keys)
    status, out = validate("--json")
    report = json.loads(out)
    assert (status, report["ok"]) == (0, True)
    assert [row["check"] for row in report["checks"] if "old" in row["check"]] == names
    assert report["against"] == {"lines": 128, "first_mismatch": None}
    assert "published_distance" not in report


def test_another_batch_size_fails_until_it_is_given(old, validate):
    old(size=5)
    status, out = validate()
    assert status == 1 and "Line 6 is the first to differ" in out and "--batch-size?" in out
    assert validate("--batch-size", "5")[0] == 0


@pytest.mark.parametrize("value", [0.001, np.nan])
def test_one_wrong_entry_fails_once_it_is_within_max_tokens(old, validate, value):
    old(size=2, lines=LINES[:8])
    with h5py.File("old.hdf5", "r+") as file:
        file["6"][1, 0, 0] += value
    assert validate("--batch-size", "2")[0] == 0
    status, out = validate("--batch-size", "2", "--max-tokens", "1000")
    assert status == 1 and "Line 7 is the first" in out and "1 of" in out


def test_another_model(old, validate, tmp_path):
    old(lines=LINES[:2], files=seeded.write(tmp_path / "a", seeded.ODD, seed=1))
    status, out = validate()
    assert status == 1 and "another model?" in out
    old(lines=LINES[:2], files=seeded.write(tmp_path / "b", seeded.ODD._replace(width=4)))
    status, out = validate()
    assert status == 2 and "(3, 5, 8), where this model gives (3, 5, 38)" in out


def test_a_byte_order_mark_is_read_as_allennlp_read_it(old, validate):
    old(lines=["\ufeffa b", "c"])
    assert validate()[0] == 0


def test_our_own_output_says_how_it_was_made(odd, validate, tmp_path):
    assert run_elmo(odd, tmp_path, "a\nb\nc", "--top", "--stateless", "--batch-size", 1) == 0
    (tmp_path / "out.hdf5").rename("old.hdf5")
    assert validate()[0] == 0


def test_files_that_do_not_belong_together(old, validate, tmp_path):
    def message(*arguments, **options):
        status, out = validate(*arguments, **options)
        assert status == 2
        return out

    old(lines=["a b", "c"])
    assert "needs --text" in message(against=["--against", "old.hdf5"])
    assert "--against, which is not given" in message("--batch-size", "3", against=[])
    assert "absent.hdf5 is not a file" in message("--against", "absent.hdf5")
    assert "in.txt is incomplete, damaged or not an HDF5 file" in message("--against", "in.txt")
    for text, line in (("a b\nd", 2), ("a b\nc\nc", 3), ("c\na b", 1)):
        (tmp_path / "in.txt").write_text(text)
        assert f"no vectors for line {line} of in.txt" in message()


def test_the_published_distance(allennlp, odd, validate, tmp_path, monkeypatch):
    """A seeded model stands in for the English one, with the distance that AllenNLP gives it."""
    monkeypatch.setattr("flash_elmo.checkpoints.sources._places", lambda _: [odd[0].parent])
    status, out = validate(model="original", against=[])
    assert status == 1 and "published as 0.180206  MISMATCH" in out

    embed = allennlp_embedder(allennlp, odd)
    apple, carrot = (
        embed([f"I ate {food} for breakfast".split()])[0][2, 3] for food in ("an apple", "a carrot")
    )
    distance = 1 - apple @ carrot / np.linalg.norm(apple) / np.linalg.norm(carrot)
    monkeypatch.setattr(allennlp_checks, "APPLE_TO_CARROT", float(distance))
    (tmp_path / "en").mkdir()
    shutil.copy(odd[1], tmp_path / "en" / "elmo_2x4096_512_2048cnn_2xhighway_weights.hdf5")
    status, out = validate("--json", model="en", against=[])
    assert status == 0
    assert json.loads(out)["published_distance"]["ours"] == pytest.approx(distance, abs=1e-5)


def test_which_models_are_the_published_english_one(odd_folder):
    english = ["original", "Original", ",".join(MODELS["original"])]
    others = ["5.5B", "seeded:original", ",".join(MODELS["5.5B"]), str(odd_folder)]
    assert list(filter(allennlp_checks.is_published_english, english + others)) == english


def test_raw_text_is_read_as_allennlp_read_it(old, validate):
    old(lines=["Well, it rained, and so, we left.", "Yes, we did, at once."])
    assert validate()[0] == 0
    status, out = validate("--tokenize")
    assert status == 2 and "--tokenize cannot go with --against" in out
