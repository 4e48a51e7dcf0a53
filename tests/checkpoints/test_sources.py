"""The ways to name a model, and the folders and zips that users have."""

import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import load
from flash_elmo.checkpoints.sources import label
from flash_elmo.cli import main
from tests.checkpoints.files import assert_same_model, write_folder, write_zip
from tests.helpers import DATA

FOLDER = DATA / "tiny"
OPTIONS, WEIGHTS = ((FOLDER / name).read_bytes() for name in ("options.json", "weights.hdf5"))
USUAL = {"options.json": OPTIONS, "weights.hdf5": WEIGHTS}
LAYOUTS = {
    "NLPL": {
        "options.json": OPTIONS,
        "model.hdf5": WEIGHTS,
        "meta.json": b'{"dimensions": 2048}',
        "vocab.txt": b"a\n",
        "model.ckpt.index": b"",
    },
    "NLPL without a vocabulary": {"options.json": OPTIONS, "model.hdf5": WEIGHTS},
    "SeqVec": {f"uniref50_v2/{name}": body for name, body in USUAL.items()},
    "bio_embeddings": {"options_file": OPTIONS, "weights_file": WEIGHTS},
    "published": {"elmo_options.json": OPTIONS, "elmo_weights_x.hdf5": WEIGHTS, "out.hdf5": b""},
    "upper case": {"Options.JSON": OPTIONS, "ELMO.H5": WEIGHTS},
    "macOS": {
        "m/a_options.json": OPTIONS,
        "m/a.hdf5": WEIGHTS,
        "m/._a.hdf5": b"",
        "__MACOSX/m/._a_options.json": b"",
        ".DS_Store": b"",
    },
    "nested": {"a/b/options.json": OPTIONS, "a/b/weights.hdf5": WEIGHTS, "a/docs/README": b""},
    "beside a config": {**USUAL, "config.json": b"{}", "encoder.pkl": b""},
}
both = pytest.mark.parametrize("pack", [write_folder, write_zip])


@both
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout(tmp_path, pack, layout):
    assert_same_model(pack(tmp_path / "225", LAYOUTS[layout]), FOLDER)


@both
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_options_saved_on_windows(tmp_path, pack, encoding):
    text = json.dumps(json.loads(OPTIONS), indent="\t").replace("\n", "\r\n")
    files = {**USUAL, "options.json": text.encode(encoding)}
    assert_same_model(pack(tmp_path / "model", files), FOLDER)


@both
@pytest.mark.parametrize(
    "names, cause",
    [
        (["README"], "has no options.json"),
        (["weights.hdf5"], "has no options.json"),
        (["options.json"], "has no weights.hdf5"),
        (["options.json", "a.hdf5", "b.hdf5"], "several files .*: a.hdf5, b.hdf5"),
        (["options.json", "model.hdf5", "weights.hdf5"], "several files"),
        (["en/options.json", "pt/options.json"], "several models: en, pt"),
        (["tfhub_module.pb", "variables/variables.index"], "TensorFlow Hub module"),
        (["options.json", "model.ckpt-100.index"], "TensorFlow checkpoint"),
        (["config.json"], "ELMoForManyLangs"),
        (["task.json", "task.hdf5"], "task model .* `flash-elmo predict`"),
    ],
)
def test_refused_layout(tmp_path, pack, names, cause):
    path = pack(tmp_path / "model", dict.fromkeys(names, OPTIONS))
    with pytest.raises((ValueError, FileNotFoundError), match=cause) as caught:
        load(path)
    assert str(path) in str(caught.value)


@given(share=st.floats(0, 1, exclude_max=True))
def test_zip_cut_off_anywhere(tmp_path, share):
    path = write_zip(tmp_path / "m.zip", USUAL)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(ValueError, match=r"m\.zip is incomplete"):
        load(path)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_zip_with_a_wrong_byte_loads_the_same_or_is_named(tmp_path, compression, step):
    path = write_zip(tmp_path / "m.zip", USUAL, compression)
    whole = path.read_bytes()
    index = range(len(whole) - 1, len(whole) - 140, -1)
    for place in [*range(60), *range(60, len(whole), 997), *index][::step]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            assert_same_model(path, FOLDER)
        except (ValueError, OSError) as error:
            assert "m.zip" in str(error), place


def test_cut_off_weights_in_a_sound_zip(tmp_path):
    path = write_zip(tmp_path / "m.zip", {**USUAL, "weights.hdf5": WEIGHTS[:9000]})
    with pytest.raises(ValueError, match=r"m\.zip.weights\.hdf5 is incomplete"):
        load(path)


@pytest.mark.parametrize("folder", ["plain", "a,b", "old.json,new"])
def test_pair(tmp_path, folder):
    path = write_folder(tmp_path / folder, {"o": OPTIONS, "w": WEIGHTS})
    pair = path / "o", path / "w"
    for given_as in (pair, list(pair), label(pair), "{}, {}".format(*pair)):
        assert_same_model(given_as, FOLDER)


def test_pair_on_the_command_line(capsys):
    pair = f"{FOLDER / 'options.json'},{FOLDER / 'weights.hdf5'}"
    assert main(["validate", "--model", pair, "--max-tokens", "20", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["model"] == pair


def test_folder_with_a_comma_under_home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write_folder(tmp_path / "a.json,b", USUAL)
    assert_same_model("~/a.json,b", FOLDER)


@pytest.mark.parametrize(
    "name, error, cause",
    [
        ("orignal", FileNotFoundError, "no model orignal.* original, .*seeded:small"),
        ("seeded:huge", ValueError, "no model seeded:huge"),
        ("", ValueError, "empty"),
        (None, TypeError, "not NoneType"),
        (("a", "b", "c"), TypeError, "pair"),
        (FOLDER / "weights.hdf5", ValueError, "only one of a model's files"),
        (f"{FOLDER / 'options.json'},gone.hdf5", FileNotFoundError, "gone.hdf5 is not a file"),
    ],
)
def test_bad_name(name, error, cause):
    with pytest.raises(error, match=cause):
        load(name)


def test_tar_archive(tmp_path):
    (tmp_path / "elmo_ru.tar.gz").write_bytes(b"\x1f\x8b")
    with pytest.raises(ValueError, match="tar archive"):
        load(tmp_path / "elmo_ru.tar.gz")
