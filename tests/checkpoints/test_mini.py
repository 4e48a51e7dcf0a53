"""The model in the package, and where it is and is not the default."""

from importlib.resources import files

import h5py
import numpy as np
import pytest

from flash_elmo import Elmo, ElmoEmbedder, batch_to_ids, load
from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from flash_elmo.formats.text import SAMPLE, read_sentences
from tests.helpers import DATA, ROOT, TEXT, TINY, assert_close, assert_identical, shared

MINI = files("flash_elmo") / "mini"


def language_model(precision="fp32"):
    return load(precision=precision)._language_model()


def test_its_size_and_vocabulary():
    assert sum(file.stat().st_size for file in MINI.iterdir()) <= 15_000_000
    assert len(load().vocabulary) == 20_003


def test_its_vectors_never_change():
    """Users keep what it made, and fit task models on it. A new model needs a new name."""
    assert_close(load().embed([["A", "naïve", "play"]])[0], np.load(DATA / "mini_vectors.npy"))


def test_allennlp_gives_the_same_vectors(allennlp):
    both = str(MINI / "options.json"), str(MINI / "weights.hdf5")
    assert_close(*(kind(*both, 1, dropout=0)(batch_to_ids(TEXT)) for kind in (Elmo, allennlp.Elmo)))


def test_a_folder_named_mini_takes_the_name_but_not_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wanted = load("Mini").embed(TEXT[:1])
    seeded.write(tmp_path / "mini", TINY)
    assert load("mini").embed(TEXT[:1])[0].shape[2] == 2 * TINY.width
    assert_identical(load().embed(TEXT[:1]), wanted)
    assert main(["embed", str(SAMPLE), "out.h5"]) == 0
    with h5py.File("out.h5") as file:
        assert_identical([file["0"][()]], wanted)


def test_allennlps_names_never_fall_back_to_it(tmp_path, monkeypatch, capsys):
    def offline(url):
        raise OSError(f"Could not download {url}")

    monkeypatch.setattr("flash_elmo.checkpoints.reader.local", offline)
    with pytest.raises(OSError, match="2x4096_512"):
        ElmoEmbedder()
    assert main(["elmo", str(SAMPLE), str(tmp_path / "out.h5"), "--top"]) == 2
    assert "2x4096_512" in capsys.readouterr().err


@pytest.mark.parametrize("precision", ["fp32", "bf16", "int16", "int8"])
def test_each_precision_is_in_tolerance_and_costs_under_a_hundredth(precision):
    assert main(["validate", "--precision", precision]) == 0
    ours, exact = (language_model(p).total(TEXT).perplexities() for p in (precision, "fp32"))
    assert ours == pytest.approx(exact, rel=0.01)


def test_it_prefers_english_to_its_words_in_reverse():
    text = [sentence for sentence in TEXT if len(sentence) > 5]
    right, wrong = (load().score([s[::step] for s in text], unknown="unk") for step in (1, -1))
    for a, b in zip(right, wrong, strict=True):
        assert a.forward > b.forward and a.backward > b.backward


def test_it_fills_a_blank(capsys):
    assert main(["fill", "He flew to New ___ on Monday .", "--top", "1"]) == 0
    assert capsys.readouterr().out.split()[1] == "York"


@pytest.mark.slow
def test_its_held_out_perplexity_is_the_model_cards():
    found = language_model().total(read_sentences(shared("news/heldout.txt"))).perplexities()
    card = (ROOT / "bench/mini.md").read_text()
    assert all(f"| {x:.1f} " in card for x in found)
