"""`ElmoModel`, with AllenNLP's carried state as the oracle, and the faults that its users met."""

import shutil
import zipfile

import numpy as np
import pytest

from flash_elmo import batch_to_ids, load
from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.compat import ElmoModel
from flash_elmo.elmo import _ElmoBiLm
from tests.compat.helpers import allennlp_embedder, in_batches
from tests.helpers import DATA, TEXT, assert_close, assert_identical

TEXTS = [*TEXT[:4], [], *TEXT[4:6]]
PICKS = {"all": lambda x: x, "top": lambda x: x[2], "average": lambda x: x.sum(0) / 3}


def loaded(path, size=3, **options):
    model = ElmoModel(**options)
    model.load(str(path), max_batch_size=size)
    return model


def padded(arrays):
    longest = max(x.shape[1] for x in arrays)
    return [np.pad(x, [(0, 0), (0, longest - x.shape[1]), (0, 0)]) for x in arrays]


@pytest.mark.parametrize("warmup", [True, False])
@pytest.mark.parametrize("layers", PICKS)
def test_vectors_and_averages(allennlp, odd, odd_folder, layers, warmup):
    theirs, model = allennlp_embedder(allennlp, odd), loaded(odd_folder)
    if warmup:
        theirs(TEXTS[:3])
    wanted = np.stack([PICKS[layers](x) for x in padded(in_batches(theirs, TEXTS, 3))])
    found = model.get_elmo_vectors(TEXTS, warmup, layers)
    assert_close(found, wanted)
    sums = wanted.sum(axis=-2)
    means = model.get_elmo_vector_average(TEXTS, warmup, layers)
    assert_close(means, sums / np.linalg.norm(sums, axis=-1, keepdims=True).clip(1e-30))
    assert found.dtype == means.dtype == np.float64


def test_defaults_sizes_and_no_texts(odd_folder):
    model = loaded(odd_folder)
    assert (model.vector_size, model.n_layers) == (38, 3)
    assert_identical(model.get_elmo_vectors(TEXTS), model.get_elmo_vectors(TEXTS, True, "average"))
    assert model.get_elmo_vectors([]).shape == (0, 0, 38)
    assert model.get_elmo_vector_average([], layers="all").shape == (0, 3, 38)


def test_stateless(odd_folder):
    found = loaded(odd_folder, stateful=False).get_elmo_vectors(TEXTS, layers="all")
    assert_close(found, np.stack(padded(load(odd_folder).embed(TEXTS))))


def test_a_zip_with_only_options_and_model_hdf5(odd, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    with zipfile.ZipFile(tmp_path / "225.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for file, name in zip(odd, ("options.json", "model.hdf5"), strict=True):
            archive.write(shutil.copy(file, folder / name), name)
    found = [loaded(path).get_elmo_vectors(TEXTS) for path in (tmp_path / "225.zip", folder)]
    assert_identical(*found)


def test_261_characters_need_no_editing(odd_folder, tmp_path):
    options = shutil.copytree(odd_folder, tmp_path / "model") / "options.json"
    assert "262" in options.read_text()
    options.write_text(options.read_text().replace("262", "261"))
    found = [loaded(path).get_elmo_vectors(TEXTS) for path in (options.parent, odd_folder)]
    assert_identical(*found)


def test_an_elmoformanylangs_folder_and_zip(tmp_path):
    folder = DATA / "manylangs"
    wanted = np.stack(padded(load(folder).embed(TEXTS[:3])))
    for path in (folder, shutil.make_archive(tmp_path / "144", "zip", folder)):
        assert_close(loaded(path).get_elmo_vectors(TEXTS[:3], False, "all"), wanted)


def test_red_fox_as_a_string(odd_folder):
    model = loaded(odd_folder)
    for call in (model.get_elmo_vectors, model.get_elmo_vector_average):
        with pytest.raises(TypeError, match="list of tokens"):
            call(["red fox"])


def test_refusals(odd_folder):
    with pytest.raises(RuntimeError, match=r"Call load\(\)"):
        ElmoModel().get_elmo_vectors(TEXTS)
    with pytest.raises(ValueError, match="average, top or all"):
        loaded(odd_folder).get_elmo_vectors(TEXTS, layers="sum")
    with pytest.raises(ValueError, match="max_batch_size"):
        loaded(odd_folder, size=0)
    with pytest.raises(NotImplementedError, match="TensorFlow checkpoint"):
        ElmoModel().load(odd_folder, full=True)
    with pytest.raises(NotImplementedError, match="TensorFlow checkpoint"):
        loaded(odd_folder).get_elmo_substitutes(TEXTS)


def test_simple_elmo_s_own_keywords(odd_folder):
    model = ElmoModel()
    model.load(directory=odd_folder, max_batch_size=5, limit=10, full=False)
    assert (model.batch_size, model.max_chars) == (5, 50)


def test_substitutes_are_the_best_logits_after_all_the_words_on_one_side():
    folder, tokens = DATA / "trained" / "v1", ["the", "unseen", "."]
    _, softmax = read_with_softmax(folder)
    model = ElmoModel()
    model.load(folder, max_batch_size=2, full=True)
    *others, found = model.get_elmo_substitutes(["a b", "", " ".join(tokens)], topn=4)
    assert list(map(len, others)) == [2, 0] and found[1]["word"] == "<UNK>"
    bilm = _ElmoBiLm(folder / "options.json", folder / "weights.hdf5")
    forward, backward = bilm(batch_to_ids([tokens]))["activations"][-1][0].chunk(2, dim=1)
    for i, entry in enumerate(found):
        for side, state in ("forward", forward[i]), ("backward", backward[i + 2]):
            logits = softmax.weight @ state.detach().numpy() + softmax.bias
            best = (np.argsort(-logits[2:])[:4] + 2).tolist()
            assert entry[side]["candidates"] == best
            assert entry[side]["candidate_words"] == [softmax.vocabulary.words[k] for k in best]
            assert_close(np.array(entry[side]["logp"]), logits[best])
    ((entry,),) = model.get_elmo_substitutes(["a"], topn=1000, nodelimiters=False)
    assert sorted(entry["forward"]["candidate_words"]) == sorted(softmax.vocabulary.words)
