import shutil
import subprocess
import zipfile

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flash_elmo import layout, load
from flash_elmo.formats import parquet
from flash_elmo.jobs import workspace
from tests.command import (
    ENDINGS,
    MODEL,
    by_number,
    description,
    embed,
    embedded,
    every_format,
    names_in,
    read,
    write_fasta,
    write_text,
)
from tests.helpers import DATA, TEXT, assert_close, assert_identical

STORED = DATA / "outputs"
SENTENCES = [TEXT[0], [], ["One"], TEXT[1]]
LAYERS = {
    "all": lambda x: x,
    "top": lambda x: x[2],
    "average": lambda x: (x[0] + x[1] + x[2]) / 3,
    "sum": lambda x: x[0] + x[1] + x[2],
    "0": lambda x: x[0],
    "1": lambda x: x[1],
    "2": lambda x: x[2],
}


@pytest.fixture(scope="module")
def model():
    return load(MODEL)


@every_format
@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize(
    "pool, dtype",
    [("none", "float32"), ("mean", "float32"), ("none", "float16"), ("mean", "float16")],
)
def test_layers_pooling_and_type(tmp_path, monkeypatch, model, ending, layers, pool, dtype):
    monkeypatch.setattr(layout, "_TOKENS_AT_ONCE", 3)
    source = write_text(tmp_path / "in.txt", SENTENCES)
    flags = "--layers", layers, "--pool", pool, "--dtype", dtype
    found = embedded(source, tmp_path / f"out.{ending}", *flags)
    wanted = [LAYERS[layers](x) for x in model.embed(SENTENCES)]
    if pool == "mean":
        wanted = [x.mean(axis=-2) if x.size else x.sum(axis=-2) for x in wanted]
    assert list(found) == ["0", "1", "2", "3"]
    for ours, exact in zip(found.values(), wanted, strict=True):
        assert (ours.dtype, ours.shape) == (dtype, exact.shape)
        np.testing.assert_allclose(ours, exact, rtol=np.finfo(dtype).eps, atol=2e-6)


def test_values_past_float16_are_refused():
    with pytest.raises(ValueError, match="too large for float16"):
        layout.Layout("top", "none", "float16", 3, 2).apply(np.full((3, 1, 2), 7e4, np.float32))


@every_format
@given(st.lists(st.integers(0, 12), max_size=14), st.integers(1, 40))
def test_one_output_for_each_input_however_the_parts_fall(
    tmp_path_factory, model, ending, lengths, size
):
    folder = tmp_path_factory.mktemp("parts")
    sentences = [[f"w{i}{j}" for j in range(length)] for i, length in enumerate(lengths)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(workspace, "PART_TOKENS", size)
        patch.setattr(parquet, "_GROUP_VALUES", 300)
        found = embedded(write_text(folder / "in.txt", sentences), folder / f"out.{ending}")
    assert_identical(found, by_number(model.embed(sentences)))


@every_format
def test_an_empty_input_gives_an_empty_output(tmp_path, capsys, ending):
    assert embedded(write_text(tmp_path / "in.txt", []), tmp_path / f"out.{ending}") == {}
    assert "in.txt has no tokens" in capsys.readouterr().err


@every_format
def test_odd_ids_read_back_as_themselves(tmp_path, ending):
    keys = ["..", "é 猫", "a:b*?", "%2F", "x'); --", "k" * 10_000]
    source = write_fasta(tmp_path / "in.fa", [(key, "MKT") for key in keys])
    assert set(embedded(source, tmp_path / f"out.{ending}", "--id", -1)) == set(keys)


@pytest.mark.parametrize(
    "ending, key",
    [("hdf5", "Q9/12-80"), ("hdf5", "."), ("npz", "../up"), ("npz", "a\\b"), ("npz", "a.npy")],
)
def test_an_id_that_would_become_a_path_is_refused(tmp_path, capsys, ending, key):
    source = write_fasta(tmp_path / "in.fa", [("a", "M"), (key, "MKT")])
    assert embed(source, tmp_path / f"out.{ending}") == 2
    assert f"{key!r} for a path" in capsys.readouterr().err
    assert names_in(tmp_path) == ["in.fa"]
    assert list(embedded(source, tmp_path / "out.parquet")) == ["a", key]


def test_the_tokens_of_raw_text_are_kept(tmp_path):
    source = write_text(tmp_path / "in.txt", [["Hello,", "Zoë!"], []])
    embedded(source, tmp_path / "out.hdf5", "--tokenize")
    embedded(source, tmp_path / "out.parquet", "--tokenize")
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert [dataset.attrs["tokens"] for dataset in file.values()] == ["Hello , Zoë !", ""]
        assert file["0"].shape == (3, 4, 12)
    tokens = pq.read_table(tmp_path / "out.parquet")["tokens"]
    assert tokens.to_pylist() == [["Hello", ",", "Zoë", "!"], []]


def test_npz_is_a_sound_archive_in_the_input_s_order(tmp_path):
    output = tmp_path / "out.npz"
    found = embedded(write_text(tmp_path / "in.txt", TEXT), output)
    assert list(found) == [str(i) for i in range(len(TEXT))]
    with zipfile.ZipFile(output) as archive:
        assert archive.testzip() is None
    if shutil.which("unzip"):
        subprocess.run(["unzip", "-tq", output], check=True)


@every_format
def test_format_1_stays_as_it_was_stored(tmp_path, monkeypatch, ending):
    """Made in tests/data by `flash-elmo embed outputs/in.txt outputs/v1.X --model tiny`."""
    monkeypatch.chdir(DATA)
    stored, fresh = STORED / f"v1.{ending}", tmp_path / f"out.{ending}"
    found = embedded(STORED / "in.txt", fresh, model="tiny")
    assert {key: (x.shape, x.dtype) for key, x in found.items()} == {
        "0": ((3, 2, 12), "float32"),
        "1": ((3, 0, 12), "float32"),
        "2": ((3, 3, 12), "float32"),
    }
    assert_close(found, read(stored))
    assert description(fresh) == description(stored)
    assert description(fresh)["format_version"] == 1
    if ending == "parquet":
        assert names_in(fresh) == names_in(stored) == ["part-00000000.parquet"]
        assert pq.read_table(fresh).schema == pq.read_table(stored).schema


def test_every_format_records_the_same_model_and_settings(tmp_path):
    source = write_text(tmp_path / "in.txt", SENTENCES)
    flags = "--layers", "sum", "--pool", "mean", "--precision", "bf16", "--stateful", "--tokenize"
    for ending in ENDINGS:
        embedded(source, tmp_path / f"out.{ending}", *flags)
    first, *others = (description(tmp_path / f"out.{ending}") for ending in ENDINGS)
    assert others == [first, first]
    assert (
        first.items()
        >= {
            "model": str(MODEL),
            "layers": "sum",
            "pool": "mean",
            "precision": "bf16",
            "stateful": True,
            "tokenize": "en",
        }.items()
    )
