import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from flash_elmo.checkpoints import seeded
from flash_elmo.jobs import workspace
from flash_elmo.layout import Layout
from flash_elmo.settings import ARITHMETIC_VERSIONS
from tests.command import (
    MODEL,
    arguments,
    embed,
    embedded,
    every_format,
    names_in,
    on_linux,
    python,
    read,
    unshare,
    write_text,
)
from tests.helpers import DATA, TINY, assert_close, assert_identical, batches

pytestmark = on_linux
(SENTENCES,) = batches([200])


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "PART_TOKENS", 700)
    return write_text(tmp_path / "in.txt", SENTENCES)


def in_child(prepare, *args):
    """The exit status of the command in a forked process, which calls `prepare` first."""

    def run():
        prepare()
        sys.exit(embed(*args))

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


def signal_at(owner, name, call, number=signal.SIGKILL):
    """Makes a process signal itself just before that call of a function."""

    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        function, calls = getattr(owner, name), itertools.count()

        def counted(*args, **options):
            if next(calls) == call:
                os.kill(os.getpid(), number)
            return function(*args, **options)

        setattr(owner, name, counted)

    return prepare


def kill_part_way(*args):
    assert in_child(signal_at(Layout, "stored", 150), *args) == -signal.SIGKILL


def content(output):
    files = sorted(output.iterdir()) if output.is_dir() else [output]
    return [file.read_bytes() for file in files]


@every_format
@pytest.mark.parametrize("flags", [[], ["--stateful"]], ids=["stateless", "stateful"])
@pytest.mark.parametrize(
    "number, status", [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]
)
def test_a_stopped_job_resumes_to_the_same_bytes(
    tmp_path, source, monkeypatch, ending, flags, number, status
):
    output, unbroken = tmp_path / f"out.{ending}", tmp_path / f"unbroken.{ending}"
    assert embed(source, unbroken, *flags) == 0
    assert in_child(signal_at(Layout, "stored", 150, number), source, output, *flags) == status
    assert not output.exists()
    (folder,) = tmp_path.glob("*-partial/job-*")
    kept = workspace.Workspace(folder).part(len(list(folder.glob("*.done")))).first
    redone, apply = [], Layout.stored
    monkeypatch.setattr(Layout, "stored", lambda *args: redone.append(1) or apply(*args))
    assert embed(source, output, *flags, "--resume") == 0
    assert kept > 0 and len(redone) == len(SENTENCES) - kept
    assert content(output) == content(unbroken)
    assert names_in(tmp_path) == ["in.txt", output.name, unbroken.name]


def test_a_job_that_the_first_release_began_is_finished(tmp_path):
    """That release stopped after 64 of the 70 lines, and saved its state with torch."""
    shutil.copytree(DATA / "unfinished", tmp_path, dirs_exist_ok=True)
    flags = "--stateful", "--tokenize", "--layers", "1", "--pool", "mean", "--matrix", "--resume"
    found = embedded(tmp_path / "in.txt", tmp_path / "out.npz", *flags)
    wanted = read(tmp_path / "unbroken.npz")
    assert np.array_equal(found["keys"], wanted["keys"])
    assert_close(found["vectors"], wanted["vectors"])


def test_carried_state_is_resumed_without_torch(tmp_path, source):
    output = tmp_path / "out.hdf5"
    kill_part_way(source, output, "--stateful")
    assert any(file.stat().st_size for file in tmp_path.rglob("*.done"))
    python(
        "import sys, flash_elmo.cli as cli; assert cli.main() == 0 and 'torch' not in sys.modules",
        *arguments(source, output, "--stateful", "--resume"),
    )
    assert_identical(read(output), embedded(source, tmp_path / "unbroken.hdf5", "--stateful"))


@pytest.mark.slow
@every_format
@pytest.mark.parametrize("owner, name", [(os, "fsync"), (Path, "replace"), (shutil, "rmtree")])
def test_a_kill_at_any_step_loses_neither_output(tmp_path, source, ending, owner, name):
    write_text(source, SENTENCES[:70])
    output, flags = tmp_path / f"out.{ending}", ["--stateful", "--force"]
    wanted = embedded(source, output, *flags)
    for call in itertools.count():
        old = embedded(source, output, "--pool", "mean", "--force")
        status = in_child(signal_at(owner, name, call), source, output, *flags)
        if status == 0:
            break
        assert status == -signal.SIGKILL
        if ending != "parquet" or output.exists():  # a folder takes two steps to replace
            found = read(output)
            assert_identical(found, old if found["0"].ndim == 2 else wanted)
        assert_identical(embedded(source, output, *flags, "--resume"), wanted)
        assert names_in(tmp_path) == ["in.txt", output.name]
    assert call > 0


@every_format
def test_a_write_that_finds_no_room(tmp_path, source, capfd, ending):
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    output = tmp_path / f"out.{ending}"
    assert in_child(limit_files, source, output) == 2
    assert f"no room for {output}" in capfd.readouterr().err
    assert names_in(tmp_path) == ["in.txt"]


def fill_and_resume(folder):
    """Runs where it may mount: on a disk that grows after each failure, until the job fits."""
    workspace.PART_TOKENS = 700
    source, disk = write_text(folder / "in.txt", SENTENCES), folder / "disk"
    disk.mkdir()
    for ending in ("hdf5", "npz", "parquet"):
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)
        output, unbroken, kept = disk / f"out.{ending}", folder / f"unbroken.{ending}", 0
        for size in range(8, 2000, 28):
            subprocess.run(["mount", "-o", f"remount,size={size}k", disk], check=True)
            if embed(source, output, "--stateful", "--resume") == 0:
                break
            assert not output.exists()
            kept += any(disk.rglob("*.done"))
        assert kept
        assert embed(source, unbroken, "--stateful") == 0
        assert content(output) == content(unbroken)
        assert names_in(disk) == [output.name]


@pytest.mark.slow
def test_a_job_resumes_after_a_full_disk(tmp_path):
    printed = python(
        "import sys, pathlib, tests.jobs.test_resume as test; sys.stderr = sys.stdout; "
        "test.fill_and_resume(pathlib.Path(sys.argv[1]))",
        tmp_path,
        prefix=unshare("--mount"),
    )
    errors = [line for line in printed.splitlines() if "error" in line.lower()]
    assert errors and all("There is no room for" in line for line in errors), errors


@pytest.mark.parametrize(
    "flags, change",
    [
        (["--layers", "top"], "layers (it was all)"),
        (["--pool", "mean"], "pool (it was none)"),
        (["--dtype", "float16"], "dtype (it was float32)"),
        (["--precision", "int8"], "precision (it was fp32)"),
        (["--backend", "reference"], "backend (it was auto)"),
        (["--stateful"], "stateful (it was False)"),
        (["--tokenize"], "tokenize (it was none)"),
    ],
)
def test_changed_settings_are_refused(tmp_path, source, capsys, flags, change):
    kill_part_way(source, tmp_path / "out.hdf5")
    assert embed(source, tmp_path / "out.hdf5", "--resume", *flags) == 2
    assert change in capsys.readouterr().err


@pytest.mark.parametrize("precision, version", [("int8", 3), ("int16", 2), ("fp32", 2)])
def test_another_arithmetic_is_not_resumed_but_counts_as_finished(
    tmp_path, source, capsys, precision, version
):
    flags = ["--precision", precision, "--resume"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ARITHMETIC_VERSIONS, precision, version)
        kill_part_way(source, tmp_path / "out.hdf5", *flags)
        assert embed(source, tmp_path / "whole.hdf5", *flags) == 0
    assert embed(source, tmp_path / "out.hdf5", *flags) == 2
    assert f"began: flash-elmo's {precision} arithmetic." in capsys.readouterr().err
    assert embed(source, tmp_path / "whole.hdf5", *flags) == 0


def test_a_changed_input_or_model_is_refused_but_a_moved_one_is_not(tmp_path, source, capsys):
    output, folder = tmp_path / "out.npz", tmp_path / "model"
    kill_part_way(source, output)
    edited = write_text(tmp_path / "edited.txt", [*SENTENCES[:-1], SENTENCES[-1][::-1]])
    assert embed(edited, output, "--resume") == 2
    assert "began: the input." in capsys.readouterr().err
    seeded.write(folder, TINY, seed=1)
    assert embed(source, output, "--resume", model=folder) == 2
    assert "began: the model's weights." in capsys.readouterr().err
    shutil.copytree(MODEL, folder, dirs_exist_ok=True)
    options = folder / "options.json"
    options.write_text(options.read_text().replace('"cell_clip": 3', '"cell_clip": 2'))
    assert embed(source, output, "--resume", model=folder) == 2
    shutil.copytree(MODEL, folder, dirs_exist_ok=True)
    moved = source.rename(tmp_path / "moved.txt")
    found = embedded(moved, output, "--resume", model=folder)
    assert_identical(found, embedded(moved, tmp_path / "unbroken.npz"))


def test_unfinished_work_is_dropped_only_with_force(tmp_path, source, capsys):
    output = tmp_path / "out.hdf5"
    kill_part_way(source, output)
    assert embed(source, output) == 2
    assert "Use --resume to finish it" in capsys.readouterr().err
    assert embedded(source, output, "--force", "--pool", "mean")["0"].shape == (3, 12)
    assert names_in(tmp_path) == ["in.txt", "out.hdf5"]


@every_format
def test_resume_starts_a_new_job_and_leaves_a_finished_one_alone(tmp_path, source, ending):
    output = tmp_path / f"out.{ending}"
    assert len(embedded(source, output, "--resume")) == 200
    written = output.stat().st_mtime_ns
    assert embed(source, output, "--resume") == 0
    assert output.stat().st_mtime_ns == written


def test_two_runs_cannot_share_an_output(tmp_path, source, capsys):
    output = tmp_path / "out.hdf5"
    with workspace.open_workspace(output, resume=False, force=False) as first:
        assert embed(source, output, "--force") == 2
        assert "Another run is at work" in capsys.readouterr().err
        assert first.folder.exists()
