"""`flash-elmo elmo` against AllenNLP's numbers and layout, and the faults that its users met."""

import h5py
import numpy as np
import pytest

from flash_elmo.checkpoints.published import MODELS
from flash_elmo.cli import main
from flash_elmo.engine import Engine
from flash_elmo.files.lines import MAX_LINE_CHARACTERS
from tests.compat.helpers import (
    allennlp_embedder,
    elmo_arguments,
    in_batches,
    python,
    read_output,
    run_elmo,
)
from tests.helpers import TEXT, assert_close, assert_identical


@pytest.fixture
def elmo(odd, tmp_path):
    def run(text, *flags):
        assert run_elmo(odd, tmp_path, text, *flags) == 0
        return read_output(tmp_path / "out.hdf5")

    return run


@pytest.fixture
def refusal(odd, tmp_path, capsys):
    """The command's message, having checked that it left an earlier output alone."""

    def run(text, *flags):
        (tmp_path / "out.hdf5").write_text("earlier")
        assert run_elmo(odd, tmp_path, text, "--all", *flags) == 2
        assert (tmp_path / "out.hdf5").read_text() == "earlier"
        assert len(list(tmp_path.iterdir())) == 2
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "flag, pick",
    [("--all", lambda x: x), ("--top", lambda x: x[2]), ("--average", lambda x: x.sum(0) / 3)],
)
def test_numbers_and_layout(allennlp, odd, elmo, flag, pick):
    sentences = (TEXT * 3)[:70]
    found, index = elmo("".join(" ".join(line) + "\n" for line in sentences), flag)
    wanted = in_batches(allennlp_embedder(allennlp, odd), sentences, 64)
    assert_close(found, {str(i): pick(x) for i, x in enumerate(wanted)})
    assert {x.dtype.name for x in found.values()} == {"float32"}
    assert index == {" ".join(line): str(i) for i, line in enumerate(sentences)}


@pytest.mark.parametrize("size", [1, 3])
def test_a_b_c_d_e_a_b_at_two_batch_sizes(allennlp, odd, elmo, size):
    text, sentences = "a b\nc d e\na b\n", [["a", "b"], ["c", "d", "e"], ["a", "b"]]
    wanted = in_batches(allennlp_embedder(allennlp, odd), sentences, size)
    assert_close(list(elmo(text, "--all", "--batch-size", size)[0].values()), wanted)
    found, _ = elmo(text, "--all", "--batch-size", size, "--stateless")
    assert_identical(found["0"], found["2"])
    assert_close(found["2"], wanted[0])


@pytest.mark.parametrize("blank", ["", "   ", "\t\r"])
def test_a_blank_middle_line_is_named(refusal, blank):
    assert "in.txt, line 2, is blank" in refusal(f"a\n{blank}\nb\n")


def test_slashes_in_sentences(elmo, refusal, odd, tmp_path):
    text = "x / y\nx / z\nup/.\n.\n"
    assert list(elmo(text, "--all")[0]) == ["0", "1", "2", "3"]
    assert "Line 3, 'up/.', cannot be a key" in refusal(text, "--use-sentence-keys")
    wanted = elmo("x / y\nx / z\n", "--all")[0]
    assert run_elmo(odd, tmp_path, "x / y\nx / z\n", "--all", "--use-sentence-keys") == 0
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert_identical([file["x / y"][()], file["x / z"][()]], list(wanted.values()))


@pytest.mark.parametrize("text", ["a\n.", "a\n/", "a\na/b", "a/b\na", "a/b\na//b", "a\n/a"])
def test_sentence_keys_that_hdf5_cannot_hold(refusal, text):
    assert "Line 2, " in refusal(text, "--use-sentence-keys")


def test_two_lines_a_b(elmo, refusal):
    found, index = elmo("a b\na b\n", "--all")
    assert list(found) == ["0", "1"] and index == {"a b": "1"}
    assert "Line 2 repeats line 1" in refusal("a b\na b\n", "--use-sentence-keys")


def test_keys_keep_inner_white_space(elmo):
    text = " a  b\t猫 \nc\n"
    found, index = elmo(text, "--top")
    assert index == {"a  b\t猫": "0", "c": "1"} and len(found["0"]) == 3
    assert elmo(text, "--top", "--forget-sentences")[1] is None
    keyed, index = elmo(text, "--top", "--use-sentence-keys")
    assert_identical(keyed, {"a  b\t猫": found["0"], "c": found["1"]})
    assert index is None


@pytest.mark.parametrize("text", ["\ufeffa b\nc\n", "a b\r\nc\r\n", "a b\rc\r", "a b \nc"])
def test_text_as_people_save_it(elmo, text):
    (found, index), (wanted, clean) = elmo(text, "--all"), elmo("a b\nc\n", "--all")
    assert_identical(found, wanted)
    assert index == clean


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused(refusal, encoding):
    assert "Save it as UTF-8" in refusal("café\n".encode(encoding))


def test_an_endless_line_is_refused(refusal):
    assert "line 2, is longer than" in refusal("a\n" + "x" * (MAX_LINE_CHARACTERS + 1))


def test_an_empty_file_gives_an_empty_index(elmo):
    assert elmo("", "--all") == ({}, {})


def test_a_failure_part_way_keeps_the_earlier_output(refusal, monkeypatch):
    def fail_second(_, batch, marks):
        if batch == [["b"]]:
            raise OSError("No space left on device")
        return [np.zeros((3, 1, 38), "f4")]

    monkeypatch.setattr(Engine, "embed_batch", fail_second)
    assert "No space left" in refusal("a\nb\n", "--batch-size", 1)


def test_no_input_is_overwritten(odd, tmp_path, capsys):
    text = tmp_path / "in.txt"
    text.write_text("a\n")
    for output in (text, *odd):
        before = output.read_bytes()
        assert main(elmo_arguments(odd, text, output, "--all")) == 2
        assert "is an input too" in capsys.readouterr().err and output.read_bytes() == before


def test_the_default_model_and_the_idle_flags(odd, elmo, tmp_path, monkeypatch, capsys):
    wanted = elmo("a b\n", "--top")[0]
    capsys.readouterr()
    monkeypatch.setitem(MODELS, "original", (str(odd[0]), str(odd[1])))
    monkeypatch.chdir(tmp_path)
    flags = "--cuda-device -1 --vocab-path v --include-package p --file-friendly-logging"
    assert main(f"elmo in.txt new.hdf5 --top {flags}".split()) == 0
    assert_identical(read_output("new.hdf5")[0], wanted)
    log = capsys.readouterr().err
    assert "1/1" in log and "\r" not in log
    with h5py.File("new.hdf5") as file:
        assert dict(file.attrs) == {
            "format_version": 1,
            "model": str(odd[1]),
            "precision": "fp32",
            "stateful": True,
            "batch_size": 64,
            "layers": "top",
        }


def test_standard_input(odd, elmo, tmp_path):
    arguments = elmo_arguments(odd, "-", "piped.hdf5", "--all")
    python("-m", "flash_elmo", *arguments, cwd=tmp_path, input="a b\nc\n")
    assert_identical(read_output(tmp_path / "piped.hdf5")[0], elmo("a b\nc\n", "--all")[0])
