"""Each error names the file and the cause, through `Elmo` and `load` alike."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import Elmo, load
from flash_elmo.cli import main
from tests.checkpoints.files import model, write
from tests.helpers import TINY

CELL = "RNN_1/RNN/MultiRNNCell/Cell1/LSTMCell"


def assert_refused(files, *phrases):
    for make in (lambda: Elmo(*files, 1), lambda: load(files)):
        with pytest.raises(ValueError) as caught:
            make()
        for phrase in phrases:
            assert str(phrase) in str(caught.value)


@given(share=st.floats(0, 1, exclude_max=True) | st.just(0.5))
def test_weights_cut_off_anywhere(tmp_path, share):
    _, weights = files = write(tmp_path, *model())
    whole = weights.read_bytes()
    weights.write_bytes(whole[: int(len(whole) * share)])
    assert_refused(files, weights, "incomplete", "Replace it")


@pytest.mark.parametrize("body", [b"", b'{"lstm": {', b"<html>", b"\xff\x00\xfe", b"[" * 100_000])
def test_options_that_are_not_json(tmp_path, body):
    options, _ = files = write(tmp_path, *model())
    options.write_bytes(body)
    assert_refused(files, options, "not valid JSON")


@pytest.mark.parametrize("document", [None, [], 3, {}, {"lstm": 1, "char_cnn": 2}])
def test_json_that_is_not_options(tmp_path, document):
    files = write(tmp_path, document, model()[1])
    assert_refused(files, files[0], 'has no "char_cnn.')


@pytest.mark.parametrize("padding", [0, 2_000_000])
def test_swapped_files(tmp_path, padding):
    options, arrays = model()
    files = write(tmp_path, options, {**arrays, "padding": np.zeros(padding, np.int8)})
    assert_refused(files[::-1], files[1], "Is it the options file?")


@pytest.mark.parametrize(
    "key, value",
    [
        ("char_cnn.activation", "gelu"),
        ("char_cnn.activation", ["relu"]),
        ("char_cnn.activation", ...),
        ("char_cnn.n_characters", 6000),
        ("char_cnn.n_highway", -1),
        ("char_cnn.max_characters_per_token", 2),
        ("char_cnn.max_characters_per_token", 10**9),
        ("char_cnn.filters", []),
        ("char_cnn.filters", [[51, 3]]),
        ("char_cnn.filters", [[1, 3, 5]]),
        ("char_cnn.embedding.dim", ...),
        ("lstm.dim", "20"),
        ("lstm.dim", 20.5),
        ("lstm.projection_dim", 0),
        ("lstm.n_layers", True),
        ("lstm.cell_clip", -3),
        ("lstm.cell_clip", 10**400),
        ("lstm.proj_clip", float("nan")),
        ("lstm.use_skip_connections", "false"),
    ],
    ids=lambda x: str(x)[:40],
)
def test_bad_option(tmp_path, key, value):
    files = write(tmp_path, *model(**{key.replace(".", "__"): value}))
    assert_refused(files, files[0], f'"{key}"', "must be")


@pytest.mark.parametrize(
    "changes, cause",
    [
        ({"lstm__dim": 21}, "of shape (12, 80)"),
        ({"lstm__dim": 10**12}, "of shape (12, 80)"),
        ({"lstm__projection_dim": 7}, "calls for (14, 7)"),
        ({"lstm__n_layers": 1}, "Cell1"),
        ({"lstm__n_layers": 10**12}, "Cell2"),
        ({"char_cnn__n_highway": 1}, "CNN_high_1"),
        ({"char_cnn__n_highway": 3}, "CNN_high_2"),
        ({"char_cnn__embedding__dim": 5}, "char_embed"),
        ({"char_cnn__filters": [[1, 3], [2, 5]]}, "W_cnn_2"),
        ({"char_cnn__filters": [[1, 3], [2, 5], [4, 6]]}, "W_cnn_2"),
    ],
)
def test_options_of_another_model(tmp_path, changes, cause):
    files = write(tmp_path, *model(**changes))
    assert_refused(files, *files, cause, "same model?")


def test_any_missing_array(tmp_path):
    options, arrays = model(TINY._replace(layers=1, highways=1))
    for missing in arrays:
        files = write(tmp_path, options, {name: arrays[name] for name in arrays if name != missing})
        assert_refused(files, files[1], f"has no {missing}")


@pytest.mark.parametrize(
    "bias, cause",
    [
        (np.r_[np.zeros(79), np.nan], "NaN or infinity"),
        (np.r_[np.zeros(79), np.inf], "NaN or infinity"),
        (np.zeros(80, np.int32), "not float"),
        (np.zeros(80, "S3"), "not float"),
        (1.0, "of shape ()"),
    ],
)
def test_bad_array(tmp_path, bias, cause):
    options, arrays = model()
    files = write(tmp_path, options, {**arrays, f"{CELL}/B": bias})
    assert_refused(files, files[1], f"{CELL}/B", cause)


def test_word_level_options(tmp_path):
    files = write(tmp_path, *model(char_cnn=...))
    assert_refused(files, files[0], "char_cnn", "word-level models are not supported")


def test_word_level_weights(tmp_path):
    options, arrays = model()
    arrays = {name: x for name, x in arrays.items() if name.startswith("RNN")}
    files = write(tmp_path, options, {**arrays, "embedding": np.zeros((9, 6), "f4")})
    assert_refused(files, files[1], "char_embed", "word-level models are not supported")


def test_one_direction(tmp_path):
    options, arrays = model(bidirectional=False)
    arrays = {name.replace("RNN_0/RNN", "rnn"): x for name, x in arrays.items()}
    files = write(tmp_path, options, {k: x for k, x in arrays.items() if "RNN_1" not in k})
    assert_refused(files, files[1], '"bidirectional" are not supported')


def test_arguments_that_are_not_files(odd, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"weight_file .*gone\.hdf5 is not a file"):
        Elmo(odd[0], tmp_path / "gone.hdf5", 1)
    with pytest.raises(FileNotFoundError, match=r"options_file .* is not a file"):
        Elmo(tmp_path, odd[1], 1)
    with pytest.raises(TypeError, match="options_file must be a path or a URL, not dict"):
        Elmo({}, odd[1], 1)


def test_the_command_says_why_and_writes_nothing(tmp_path, capsys):
    _, weights = write(tmp_path / "model", *model())
    weights.write_bytes(weights.read_bytes()[:5000])
    text = tmp_path / "in.txt"
    text.write_text("a b\n")
    assert main(["embed", str(text), str(tmp_path / "out.h5"), "--model", str(weights.parent)]) == 2
    assert f"{weights} is incomplete" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.txt", "model"]
