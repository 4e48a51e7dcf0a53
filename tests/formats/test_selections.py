"""Split sentences, chosen words, matrices and warm-ups, as `embed` stores them."""

import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from flash_elmo import load, tokenize
from flash_elmo.formats.stored import description_of, read_stored
from flash_elmo.jobs import workspace
from flash_elmo.jobs.workspace import Workspace
from tests.command import (
    MODEL,
    by_number,
    description,
    embed,
    embedded,
    every_format,
    read,
    write_fasta,
    write_text,
)
from tests.helpers import DATA, TEXT, assert_close

RAW = DATA / "outputs" / "raw.txt"
BOOK = RAW.read_text(encoding="utf-8")
SENTENCES = dict(zip(["0.0", "0.1", "3.0"], tokenize(BOOK, unwrap=True), strict=True))
matrix_formats = pytest.mark.parametrize("ending", ["hdf5", "npz"])


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(workspace, "PART_TOKENS", 12)


def whole(path):
    """Each key's vectors, and what is stored with them."""
    if path.suffix == ".hdf5":
        with h5py.File(path) as file:
            return {
                key: {**x.attrs, "vectors": x[()], "tokens": x.attrs["tokens"].split(" ")}
                for key, x in file.items()
            }
    if path.suffix == ".parquet":
        rows = pq.read_table(path).drop_columns("index").to_pylist()
        return {row.pop("key"): row for row in rows}
    found = {}
    for name, array in read(path).items():
        key, _, note = name.partition("/")
        found.setdefault(key, {})[note or "vectors"] = array
    return found


def assert_entries(found, word):
    wanted = {key: x for key, x in SENTENCES.items() if word is None or word in x}
    assert list(found) == list(wanted)
    for entry, tokens in zip(found.values(), wanted.values(), strict=True):
        places = [i for i, token in enumerate(tokens) if word in (None, token.lower())]
        assert list(entry["tokens"]) == tokens
        assert list(entry.get("places", range(len(tokens)))) == places
        assert list(map(list, entry["offsets"])) == [
            [tokens[i].start, tokens[i].end] for i in places
        ]
        assert_close(np.array(entry["vectors"]), load(MODEL).embed([tokens])[0][-1, places])


@every_format
@pytest.mark.parametrize("word", [None, "case"])
def test_sentences_are_stored_with_their_offsets(tmp_path, ending, word):
    out, flags = tmp_path / f"out.{ending}", ["--word", "CASE"] * bool(word)
    assert embed(RAW, out, "--unwrap", "--layers", "top", *flags) == 0
    assert_entries(whole(out), word)


@every_format
@pytest.mark.parametrize("version", [2, 4])
def test_stored_uses_open_as_they_were_stored(tmp_path, ending, version):
    """Made in tests/data from outputs/raw.txt, with the flags below and `--model tiny`."""
    stored, fresh = DATA / "outputs" / f"v{version}.{ending}", tmp_path / f"out.{ending}"
    assert embed(RAW, fresh, "--unwrap", "--layers", "top", "--word", "case") == 0
    assert (description(stored)["format_version"], description(fresh)["format_version"]) == (
        version,
        4,
    )
    assert description(stored)["input_sha256"] == description(fresh)["input_sha256"]
    assert_entries(whole(stored), "case")
    for old, new in zip(*(read_stored(x, description_of(x)) for x in (stored, fresh)), strict=True):
        assert (old.key, old.tokens, old.places) == (new.key, new.tokens, new.places)
        assert new.targets == ["case"] * len(new.places)
        assert old.targets == (new.targets if version == 4 else None)


@pytest.mark.parametrize("name", ["a.hdf5", "a.npz", "a.parquet", "matrix.hdf5", "matrix.npz"])
def test_a_sample_of_each_target_s_uses_is_stored_and_counted(tmp_path, capsys, name):
    source = write_text(tmp_path / "in.txt", [["A", "dog"], ["a"], ["a", "Dog", "a"], ["x"], ["a"]])
    words = write_text(tmp_path / "words", [["a"], ["dog"], ["cat"]])
    flags = ["--words-file", words, "--max-uses", 2] + ["--matrix"] * name.startswith("matrix")
    out = tmp_path / name
    assert embed(source, out, *flags) == 0
    said = capsys.readouterr().err
    assert all(x in said for x in ("a: 5 uses, 2 kept", "dog: 2 uses", "cat: 0 uses"))
    found = list(read_stored(out, description_of(out)))
    uses = [(x.key, target) for x in found for target in x.targets]
    assert uses == [("0", "dog"), ("1", "a"), ("2", "dog"), ("2", "a")]
    wanted = load(MODEL).embed([["a", "Dog", "a"]])[0][:, 2]
    assert_close(found[-1].vectors.reshape(3, -1, 12)[:, -1], wanted)


@matrix_formats
def test_a_matrix_has_a_row_for_each_use(tmp_path, ending):
    """The stored ones were made as those above, but with all layers and --matrix."""
    found = embedded(RAW, tmp_path / f"out.{ending}", "--unwrap", "--word", "case", "--matrix")
    uses = [(k, i) for k, x in SENTENCES.items() for i, y in enumerate(x) if y.lower() == "case"]
    wanted = np.stack([load(MODEL).embed([SENTENCES[key]])[0][:, i] for key, i in uses])
    for matrix in found, read(DATA / "outputs" / f"v2-matrix.{ending}"):
        assert list(zip(matrix["keys"].astype(str), matrix["places"], strict=True)) == uses
        spelled = [BOOK[start:end] for start, end in matrix["offsets"]]
        assert spelled == matrix["tokens"].astype(str).tolist() == ["Case", "case", "case"]
        assert_close(matrix["vectors"], wanted)


@matrix_formats
@pytest.mark.parametrize("count", [0, 12])
def test_a_pooled_matrix_takes_any_ids(tmp_path, ending, count):
    proteins = {f"KIN_HUMAN/{n}-16": "MKTAYIAKQRQ"[:n] for n in range(count)}
    source, out = write_fasta(tmp_path / "in.fa", proteins.items()), tmp_path / f"out.{ending}"
    found = embedded(source, out, "--pool", "mean", "--layers", "sum", "--matrix")
    assert found.pop("keys").astype(str).tolist() == list(proteins)
    wanted = load(MODEL).embed(map(list, proteins.values()), layers="sum", pool="mean")
    assert_close(found, {"vectors": wanted})


@pytest.mark.parametrize("layers", ["all", "0", "1"])
def test_a_warm_up_is_used_and_stored(tmp_path, layers):
    warm, model = write_text(tmp_path / "warm", TEXT[:2]), load(MODEL)
    model.warm_up(TEXT[:2])
    source, out = write_text(tmp_path / "in.txt", TEXT[2:4]), tmp_path / "out.hdf5"
    found = embedded(source, out, "--warm-up", warm, "--layers", layers)
    wanted = [x if layers == "all" else x[int(layers)] for x in model.embed(TEXT[2:4])]
    assert_close(found, by_number(wanted))
    assert json.loads(description(out)["warm_up"]) == TEXT[:2]


@matrix_formats
def test_resuming_compares_the_warm_up_and_the_layout(tmp_path, monkeypatch, capsys, ending):
    source, out = write_text(tmp_path / "in.txt", TEXT[:4]), tmp_path / f"out.{ending}"
    warm, pool = ("--warm-up", write_text(tmp_path / "warm", TEXT[:1])), ("--pool", "mean")
    mark_done = Workspace.mark_done
    with monkeypatch.context() as patch:
        patch.setattr(Workspace, "mark_done", lambda self, n, _: 1 / 0 if n else mark_done(self, n))
        assert embed(source, out, *warm, *pool, "--matrix") == 2
    for flags, change in [
        (["--matrix"], "the warm-up"),
        (["--matrix", "--warm-up", source], "the warm-up"),
        (warm, "matrix (it was True)"),
    ]:
        assert embed(source, out, *pool, *flags, "--resume") == 2
        assert change in capsys.readouterr().err
    for path in out, tmp_path / f"whole.{ending}":
        assert embed(source, path, *warm, *pool, "--matrix", "--resume") == 0
    assert out.read_bytes() == path.read_bytes()


def test_uses_that_punctuation_hides_are_pointed_out(tmp_path, capsys):
    (text := tmp_path / "in.txt").write_text("A case is a case, I said .\n")
    assert embed(text, tmp_path / "out.npz", "--word", "case") == 0
    assert "joined to 1 more" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name, flags, message",
    [
        ("out.npz", ["--matrix"], "needs --pool mean or --word"),
        ("out.parquet", ["--matrix", "--pool", "mean"], "Leave out --matrix"),
        ("out.npz", ["--word", "a", "--stateful"], "cannot go with"),
        ("out.npz", ["--word", "a b"], "takes one word"),
        ("out.npz", ["--text-column", "body"], "is read as text"),
        ("out.npz", ["--split-sentences", "--input-format", "conll"], "is for raw text"),
    ],
)
def test_flags_that_do_not_go_together(tmp_path, capsys, name, flags, message):
    assert embed(RAW, tmp_path / name, *flags, *["--no-tokenize"] * ("--word" in flags)) == 2
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())
