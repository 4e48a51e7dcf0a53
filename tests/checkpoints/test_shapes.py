"""Every shape that bilm-tf can train, against a separate statement of its graph."""

import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import batch_to_ids, load
from flash_elmo.checkpoints import seeded
from flash_elmo.cli import main
from flash_elmo.elmo import Elmo, _ElmoBiLm
from tests.checkpoints import numpy_bilm
from tests.checkpoints.files import SENTENCES, assert_same_model, model, write
from tests.helpers import TINY, assert_close, shared

TRAINING_KEYS = {
    "bidirectional": True,
    "dropout": 0.1,
    "all_clip_norm_val": 10.0,
    "n_epochs": 10,
    "n_train_tokens": 768648884,
    "batch_size": 128,
    "n_tokens_vocab": 28,
    "unroll_steps": 20,
    "n_negative_samples_batch": 8192,
}
SHAPES = {
    "tight clips": (TINY, {"lstm__cell_clip": 0.5, "lstm__proj_clip": 0.25}),
    "no clips": (TINY, {"lstm__cell_clip": ..., "lstm__proj_clip": None}),
    "no highway": (TINY._replace(highways=0), {"char_cnn__n_highway": ...}),
    "no skip connections": (TINY, {"lstm__use_skip_connections": False}),
    "no LSTM projection": (TINY._replace(cells=16, width=16), {"lstm__proj_clip": 0.1}),
    "no word projection": (TINY._replace(width=14), {}),
    "one layer": (TINY._replace(layers=1), {"lstm__n_layers": ...}),
    "three layers": (TINY._replace(layers=3), {}),
    "tanh": (TINY, {"char_cnn__activation": "tanh"}),
    "10 characters": (TINY, {"char_cnn__max_characters_per_token": 10}),
}


def as_trained(shape, changes):
    """Without the projections that bilm-tf does not make."""
    options, arrays = model(shape, **changes)
    absent = {
        "W_P_0": shape.cells == shape.width,
        "_proj": len(arrays["CNN_proj/W_proj"]) == shape.width,
    }
    return options, {name: x for name, x in arrays.items() if not absent.get(name[-5:])}


def assert_matches_graph(folder, options, arrays, backend="cpu"):
    files = write(folder, options, arrays)
    wanted = [numpy_bilm.embed(sentence, options, arrays) for sentence in SENTENCES]
    assert_close(load(folder, backend=backend).embed(SENTENCES), wanted)
    ids = batch_to_ids(SENTENCES, options["char_cnn"]["max_characters_per_token"])
    layers = np.stack(_ElmoBiLm(*files, backend=backend)(ids)["activations"])
    assert_close([layers[:, i, 1 : 1 + len(tokens)] for i, tokens in enumerate(SENTENCES)], wanted)


def test_the_statement_gives_tensorflows_outputs():
    folder = shared("bilm-tf-fixture")
    options = json.loads((folder / "options.json").read_text())
    sentence = json.loads((folder / "lm_embeddings_sentences.json").read_text())[0][0].split()
    with h5py.File(folder / "lm_weights.hdf5") as file:
        names = []
        file.visit(names.append)
        arrays = {name: file[name][...] for name in names if isinstance(file[name], h5py.Dataset)}
    with h5py.File(folder / "lm_embeddings_0.hdf5") as published:
        wanted = np.concatenate(published["0"][...], axis=1)
    np.testing.assert_allclose(numpy_bilm.embed(sentence, options, arrays)[2], wanted, atol=2e-6)


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
@pytest.mark.parametrize("name", SHAPES)
def test_shape_matches_the_graph(tmp_path, name, kernels):
    assert_matches_graph(tmp_path, *as_trained(*SHAPES[name]), kernels)


@pytest.mark.parametrize("name", SHAPES)
def test_shape_validates(tmp_path, name):
    write(tmp_path, *as_trained(*SHAPES[name]))
    assert main(["validate", "--model", str(tmp_path), "--max-tokens", "30"]) == 0


@given(
    width=st.sampled_from([1, 6, 14]),
    more_cells=st.sampled_from([0, 3, 20]),
    highways=st.integers(0, 3),
    layers=st.integers(1, 3),
    changes=st.fixed_dictionaries(
        {
            "lstm__cell_clip": st.sampled_from([..., 0.3, 3]),
            "lstm__proj_clip": st.sampled_from([..., 0.3, 3]),
            "lstm__use_skip_connections": st.sampled_from([..., True, False]),
            "char_cnn__activation": st.sampled_from(["relu", "tanh"]),
            "char_cnn__max_characters_per_token": st.integers(5, 70),
        }
    ),
)
def test_any_mixture(tmp_path, width, more_cells, highways, layers, changes):
    shape = TINY._replace(cells=width + more_cells, width=width, highways=highways, layers=layers)
    assert_matches_graph(tmp_path, *as_trained(shape, changes))


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape, characters",
    [
        *((shape, 50) for shape in seeded.PUBLISHED.values()),
        (seeded.Shape(2048, 512, 2), 50),
        (seeded.Shape(4096, 128, 2, filters=((1, 32), (2, 32), (3, 64), (4, 128))), 50),
        (seeded.Shape(1024, 512, 2), 10),
    ],
)
def test_sizes_that_users_have(tmp_path, shape, characters):
    changes = {"char_cnn__n_characters": 261, "char_cnn__max_characters_per_token": characters}
    assert_matches_graph(tmp_path, *model(shape, **changes, **TRAINING_KEYS))


def test_options_as_training_saved_them_need_no_edit(tmp_path):
    saved = write(tmp_path / "261", *model(char_cnn__n_characters=261, **TRAINING_KEYS))
    assert_same_model(saved, write(tmp_path / "262", *model()))


def test_one_layer_under_the_names_that_dump_weights_gives_it(tmp_path):
    options, arrays = model(TINY._replace(layers=1))
    dumped = {name.replace("MultiRNNCell/Cell0/", ""): x for name, x in arrays.items()}
    assert_same_model(write(tmp_path / "a", options, dumped), write(tmp_path, options, arrays))


def test_projections_between_equal_sizes_are_used_if_the_file_has_them(tmp_path, allennlp):
    files = write(tmp_path, *model(TINY._replace(cells=14, width=14)))
    ids = batch_to_ids(SENTENCES)
    assert_close(_ElmoBiLm(*files)(ids), allennlp._ElmoBiLm(*files)(ids))


def test_ids_of_another_width_get_both_widths(tmp_path):
    elmo = Elmo(*write(tmp_path, *model(char_cnn__max_characters_per_token=10)), 1)
    with pytest.raises(ValueError, match="50 characters per token, but this model takes 10"):
        elmo(batch_to_ids(SENTENCES))


@pytest.mark.parametrize("dtype", [">f4", "f8"])
def test_other_float_types(tmp_path, dtype):
    options, arrays = model()
    converted = {name: x.astype(dtype) for name, x in arrays.items()}
    assert_same_model(write(tmp_path / "a", options, converted), write(tmp_path, options, arrays))
