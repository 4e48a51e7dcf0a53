"""Saves are whole, and a resumed run ends as an unbroken one does."""

import shutil
import signal
import subprocess
import sys

import pytest
import torch

from flash_elmo.checkpoints.sources import read_with_softmax
from flash_elmo.files.destination import in_place
from tests.command import names_in, on_linux, write_text
from tests.helpers import DATA, TEXT, assert_close, assert_identical
from tests.training.runs import arguments, parameters, prepare, train, trained

EVERY_STEP = "--save-minutes", "1e-9"
KILLED = """
import os, pathlib, signal, sys
from flash_elmo.cli import main
from tests import varied
varied.install()
replace, left = pathlib.Path.replace, int(sys.argv[1])
def dying(*paths):
    global left
    if not (left := left - 1):
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(*paths)
pathlib.Path.replace = dying
main(sys.argv[2:])
"""


@pytest.fixture
def given(tmp_path):
    return *prepare(tmp_path, TEXT), "--samples", 20


@on_linux
def test_a_kill_between_two_files_of_a_save(tmp_path, given):
    """A save is five files, so this leaves the third's softmax beside the second's weights."""
    out = tmp_path / "out"
    command = [sys.executable, "-c", KILLED, "15", *arguments(out, *given, *EVERY_STEP)]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert torch.load(out / "training.pt")["step"] == 3
    with pytest.raises(ValueError, match=r"not trained with these weights.*--resume"):
        read_with_softmax(out)
    assert_identical(trained(out, *given, "--resume"), trained(tmp_path / "unbroken", *given))
    assert names_in(out) == names_in(tmp_path / "unbroken")


def test_a_full_disk_keeps_the_last_save(tmp_path, given, monkeypatch):
    out = tmp_path / "out"
    before, names = trained(out, *given), names_in(out)

    def full(_, file):
        file.write(b"half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", full)
        assert train(out, *given, "--resume", "--epochs", 2) == 2
    assert names_in(out) == names
    assert_identical(trained(out, *given, "--resume"), before)


def test_only_force_replaces_a_model(tmp_path, given, odd_folder, capsys):
    out = shutil.copytree(odd_folder, tmp_path / "out")
    for flags in ([], ["--resume"]):
        assert train(out, *given, *flags) == 2
        assert "already has options.json" in capsys.readouterr().err
    assert (out / "weights.hdf5").read_bytes() == (odd_folder / "weights.hdf5").read_bytes()
    assert train(out, *given, "--force") == 0
    assert train(out, *given) == 2
    assert "Use --resume to go on" in capsys.readouterr().err


def test_adapting_into_the_first_model_is_refused(toy, tmp_path, given, capsys):
    out = shutil.copytree(toy, tmp_path / "out")
    assert train(out, given[0], "--from", out, "--force") == 2
    assert "is an input too" in capsys.readouterr().err


def test_resuming_something_else_is_refused(tmp_path, given, capsys):
    out = tmp_path / "out"
    before = trained(out, *given, "--seed", 0)
    write_text(given[0], TEXT[::-1])
    assert train(out, *given, "--resume", "--seed", 4) == 2
    assert "Changed since it began: the corpus, --seed (it was 0)." in capsys.readouterr().err
    assert_identical(parameters(out), before)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: torch.save({"format_version": 2}, path), "newer flash-elmo"),
    ],
)
def test_a_state_that_cannot_be_read(tmp_path, given, capsys, damage, message):
    trained(tmp_path / "out", *given, "--epochs", 0.1)
    damage(tmp_path / "out/training.pt")
    assert train(tmp_path / "out", *given, "--resume") == 2
    assert message in capsys.readouterr().err


def test_raw_text_is_refused_but_not_when_resuming(tmp_path, capsys):
    given = prepare(tmp_path, [["Well,", "the", "dog", "barked,", "twice."]] * 9)
    out = tmp_path / "out"
    assert train(out, *given, "--resume") == 2
    assert "--no-tokenize" in capsys.readouterr().err and not out.exists()
    assert_identical(trained(out, *given, "--no-tokenize"), trained(out, *given, "--resume"))


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_goes_on_with_the_tokeniser_and_the_spelling_that_it_began_with(
    tmp_path, monkeypatch, version
):
    """Each version cuts this text in its own way, and "english" was not "en"."""
    text = [["It", "'s", "a", "q\u0301a", "\U0001f44d\U0001f3fd", "didn't"]] * 9
    out, given = tmp_path / "out", (*prepare(tmp_path, text), "--tokenize", "--language", "english")
    with monkeypatch.context() as earlier:
        earlier.setattr("flash_elmo.cli.arguments.VERSION", version)
        earlier.setattr("flash_elmo.cli.arguments.language_code", lambda name, _: name)
        first = trained(out, *given)
    state = torch.load(out / "training.pt")
    del state["tokenizer_version"]
    torch.save(state, out / "training.pt")
    assert_identical(trained(out, *given, "--resume"), first)
    assert torch.load(out / "training.pt")["tokenizer_version"] == version


def test_two_runs_cannot_share_a_folder(tmp_path, given, capsys):
    with in_place(tmp_path, ()):
        assert train(tmp_path, *given) == 2
    assert "Another run is at work" in capsys.readouterr().err


def test_a_folder_of_format_1_opens_and_resumes(tmp_path):
    """Made in tests/data/trained by these flags: `v1` in one epoch, and `later` from it."""
    stored = DATA / "trained"
    out = shutil.copytree(stored / "v1", tmp_path / "out")
    given = stored / "corpus.txt", "--size", stored / "v1/options.json", "--dropout", 0, "--resume"
    given += "--seed", 0
    assert_identical(trained(out, *given), parameters(stored / "v1"))
    assert_close(trained(out, *given, "--epochs", 2), parameters(stored / "later"))
