"""File systems on which flock fails, such as NFS without its lock daemon."""

import errno
import os
import subprocess
import sys
import time

import pytest

from flash_elmo.files import lock
from flash_elmo.files.destination import claimed
from tests.command import embed, names_in, on_linux, write_text

pytestmark = on_linux


@pytest.fixture(autouse=True, params=[errno.ENOLCK, 524])
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(lock, "_HEARTBEAT_SECONDS", 0.02)


def leave_marker(output, machine, pid):
    root = output.with_name(output.name + ".flash-elmo-partial")
    root.mkdir()
    (marker := root / f"lock@{machine}@{pid}@0").touch()
    return marker


def test_a_second_run_is_refused_until_the_first_has_ended(tmp_path, capsys):
    source, output = write_text(tmp_path / "in.txt", [["a"]]), tmp_path / "out.npz"
    with claimed(output):
        assert embed(source, output) == 2
        assert "Another run is at work" in capsys.readouterr().err
    assert embed(source, output) == 0
    assert names_in(tmp_path) == ["in.txt", "out.npz"]


def test_a_killed_run_on_this_machine_holds_nothing(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead:
        pass
    marker = leave_marker(tmp_path / "out", lock._machine(), dead.pid)
    with claimed(tmp_path / "out"):
        assert not marker.exists()
    assert names_in(tmp_path) == []


def test_a_run_on_another_machine_holds_the_output_while_its_heart_beats(tmp_path, monkeypatch):
    with claimed(tmp_path / "out"):
        monkeypatch.setattr(lock, "_machine", lambda: "another")
        with pytest.raises(FileExistsError, match="Another run"), claimed(tmp_path / "out"):
            pass
    marker = leave_marker(tmp_path / "out", "a-third", 1)
    os.utime(marker, (time.time() - lock._EXPIRY_SECONDS + 0.1,) * 2)
    with claimed(tmp_path / "out"):
        assert not marker.exists()
