import gzip
import sys

import pytest

from flash_elmo import load
from flash_elmo.jobs import workspace
from tests.command import (
    MODEL,
    arguments,
    by_number,
    description,
    embed,
    embedded,
    every_format,
    names_in,
    python,
    read,
    write_fasta,
    write_text,
)
from tests.helpers import TEXT, assert_identical, batches


@pytest.fixture
def source(tmp_path):
    return write_text(tmp_path / "in.txt", TEXT)


def test_one_dataset_for_each_line_keyed_by_its_number(tmp_path):
    lines = [["a", "b"], [], ["x", "/", "y"], ["up/."], ["."], ["a", "b"]]
    found = embedded(write_text(tmp_path / "in.txt", lines), tmp_path / "out.hdf5")
    assert_identical(found, by_number(load(MODEL).embed(lines)))
    assert (found["1"].shape, found["1"].dtype) == ((3, 0, 12), "float32")
    assert_identical(found["0"], found["5"])
    assert names_in(tmp_path) == ["in.txt", "out.hdf5"]


def test_carried_state_does_not_depend_on_the_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "PART_TOKENS", 100)
    (sentences,) = batches([200])
    source = write_text(tmp_path / "in.txt", sentences)
    found = embedded(source, tmp_path / "out.hdf5", "--stateful")
    assert_identical(found, by_number(load(MODEL, stateful=True).embed(sentences)))
    assert (found["199"] != load(MODEL).embed(sentences[-1:])[0]).any()


@every_format
def test_a_repeated_protein_gets_the_same_vectors_under_each_id(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(workspace, "PART_TOKENS", 1)  # one sequence a batch
    keys = ["p1", "p2", "p3", "p4"]
    source = write_fasta(tmp_path / "in.fasta", [(key, "MKTAYIAK") for key in keys])
    (wanted,) = load(MODEL).embed([list("MKTAYIAK")])
    assert_identical(embedded(source, tmp_path / f"out.{ending}"), dict.fromkeys(keys, wanted))


def test_a_repeated_id_is_reported(tmp_path, capsys):
    source = write_fasta(tmp_path / "in.fasta", [("p1", "MKT"), ("p1", "AY")])
    assert embed(source, tmp_path / "out.hdf5") == 2
    assert "line 3, repeats the id 'p1' of line 1" in capsys.readouterr().err
    assert names_in(tmp_path) == ["in.fasta"]


def test_gzipped_fasta_from_standard_input(tmp_path):
    output = tmp_path / "out.npz"
    python(
        "import sys, flash_elmo.cli; sys.exit(flash_elmo.cli.main())",
        *arguments("-", output, "--input-format", "fasta", "--split-char", ":", "--id", 0),
        input=gzip.compress(b">p1:x\nmk\nT\n"),
    )
    assert_identical(read(output), {"p1": load(MODEL).embed([list("MKT")])[0]})


def test_a_seeded_model_is_labelled_untrained(tmp_path, capsys):
    source, output = write_text(tmp_path / "in.txt", [["a"]]), tmp_path / "out.hdf5"
    assert embedded(source, output, model="seeded:small")["0"].shape == (3, 1, 256)
    assert "seeded:small is untrained" in capsys.readouterr().err
    assert description(output)["model"] == "seeded:small (untrained)"


@every_format
def test_an_output_is_replaced_only_with_force_and_only_by_a_whole_one(
    tmp_path, source, capsys, ending
):
    output = tmp_path / f"out.{ending}"
    before = embedded(source, output)
    assert embed(source, output, "--layers", "top") == 2
    assert "already exists. Use --force" in capsys.readouterr().err
    assert embed(source, output, "--layers", "top", "--resume") == 2
    assert embed(source, output, "--force", model=tmp_path / "absent") == 2
    assert_identical(read(output), before)
    after = embedded(source, output, "--layers", "top", "--force")
    assert_identical(after, {key: layers[2] for key, layers in before.items()})
    assert names_in(tmp_path) == ["in.txt", output.name]


@every_format
def test_a_folder_of_other_files_is_never_replaced(tmp_path, source, ending):
    output = tmp_path / f"out.{ending}"
    output.mkdir()
    (output / "part-0.parquet").write_text("mine")
    assert embed(source, output, "--force") == 2
    assert names_in(output) == ["part-0.parquet"]


def test_the_input_is_never_replaced(tmp_path, source, capsys):
    (tmp_path / "link.hdf5").symlink_to(source)
    assert embed(source, tmp_path / "link.hdf5", "--force") == 2
    assert "is an input too" in capsys.readouterr().err


def test_a_bad_line_is_found_before_the_model_is_read(tmp_path, source, capsys):
    source.write_bytes(source.read_bytes() + b"caf\xe9\n")
    assert embed(source, tmp_path / "out.hdf5", model=tmp_path / "absent") == 2
    assert f"in.txt, line {len(TEXT) + 1}, is not UTF-8" in capsys.readouterr().err
    assert names_in(tmp_path) == ["in.txt"]


@pytest.mark.parametrize(
    "command, message",
    [
        ("absent.txt out.hdf5", "absent.txt"),
        ("in.txt out.npy", "End it in .hdf5"),
        ("in.txt absent/out.hdf5", "does not exist"),
        ("in.txt out.hdf5 --layers 3", "layers are 0 to 2"),
        ("in.txt out.hdf5 --device nowhere", "'nowhere' cannot be used"),
        ("in.txt out.hdf5 --language fr", "without --tokenize"),
        ("in.txt out.hdf5 --id 0", "is for FASTA"),
        ("in.txt out.hdf5 --input-format fasta --tokenize", "--tokenize is for text"),
        ("in.txt out.hdf5 --input-format conllu", "line 1, is not CoNLL-U"),
        ("in.txt out.hdf5 --scheduler inproc://none --workers 2", "Leave out --workers"),
        ("in.txt out.hdf5 --workers 2 --stateful", "cannot use several --workers"),
        ("in.txt out.hdf5 --workers 1000000", "--workers can be at most"),
        ("in.txt out.parquet --scheduler inproc://none --stateful", "cannot run on a cluster"),
    ],
)
def test_a_bad_command_names_the_cause_and_leaves_nothing(
    tmp_path, source, monkeypatch, capsys, command, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert embed(*command.split()) == 2
    assert message in capsys.readouterr().err
    assert names_in(tmp_path) == ["in.txt"]


@pytest.mark.parametrize(
    "module, flags, extra",
    [("pyarrow", [], "parquet"), ("distributed", ["--scheduler", "inproc://none"], "dask")],
)
def test_a_missing_extra_is_named(tmp_path, source, monkeypatch, capsys, module, flags, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert embed(source, tmp_path / "out.parquet", *flags) == 2
    assert f"flash-elmo[{extra}]" in capsys.readouterr().err


def test_progress_is_shown_unless_the_input_is_tiny(tmp_path, capsys):
    for lines, is_shown in (1, False), (300, True):
        source = write_text(tmp_path / "in.txt", [["word"]] * lines)
        assert len(embedded(source, tmp_path / "out.npz", "--force")) == lines
        assert (f"{lines}/{lines}" in capsys.readouterr().err) == is_shown


def test_a_truncated_checkpoint_is_named(tmp_path, source, capsys):
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "options.json").write_bytes((MODEL / "options.json").read_bytes())
    (folder / "weights.hdf5").write_bytes((MODEL / "weights.hdf5").read_bytes()[:9000])
    assert embed(source, tmp_path / "out.hdf5", model=folder) == 2
    assert "weights.hdf5" in capsys.readouterr().err
    assert names_in(tmp_path) == ["in.txt", "model"]
