"""However a command ends, it says why and leaves no litter."""

import io
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import time
import weakref
from collections import Counter
from contextlib import suppress

import pytest
import torch

from flash_elmo.cli import score
from flash_elmo.engine import Engine
from flash_elmo.training.trainer import Trainer
from tests.cli.test_outputs import ELMO, FIT, TRAIN, here, run
from tests.command import names_in, on_linux, write_text
from tests.helpers import TEXT

pytestmark = on_linux
__all__ = ["here"]
FILES = ["in.txt", "m", "t.tsv"]
COMMANDS = {
    "elmo": f"elmo in.txt out.hdf5 {ELMO} --batch-size 1",
    "embed": "embed in.txt out.hdf5 --model m",
    "train": f"{TRAIN} --out out --epochs 1000",
    "fit": f"{FIT} --out out --epochs 10000",
}


def forked(command, prepare=lambda: None):
    def target():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        prepare()
        sys.exit(run(command))

    child = multiprocessing.get_context("fork").Process(target=target)
    child.start()
    return child


def status_of(child, seconds=60):
    child.join(seconds)
    child.kill()
    return child.exitcode


def in_a_callback(number):
    class Thing:
        pass

    weakref.finalize(Thing(), lambda: (signal.raise_signal(number), time.sleep(1)))


def swallowed(number):
    with suppress(BaseException):
        signal.raise_signal(number)


def disguised(number):
    try:
        signal.raise_signal(number)
    except KeyboardInterrupt:
        raise RuntimeError("Some library's own error") from None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("way", [in_a_callback, swallowed, disguised])
def test_a_signal_whose_exception_is_lost_still_stops_the_job(here, capfd, way, number):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        Engine.embed_batch = lambda *_: (way(number), os.read(os.pipe()[0], 1))  # waits for ever

    assert status_of(forked(COMMANDS["elmo"], prepare)) == 128 + number
    said = capfd.readouterr().err
    assert said.endswith(("interrupted\n", f"stopped by {number.name}\n"))
    assert "Traceback" not in said and names_in(here) == FILES


def test_a_hang_up_under_nohup_is_still_ignored(here):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        embed = Engine.embed_batch
        Engine.embed_batch = lambda *x: signal.raise_signal(signal.SIGHUP) or embed(*x)

    assert status_of(forked(COMMANDS["elmo"], prepare)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_fifty_signals_at_random_moments(here, capfd, name):
    write_text(here / "in.txt", [[word] for tokens in TEXT for word in tokens] * 150)
    assert run(f"{FIT} --out m/warm --model mini") == 0  # so that every child has its imports
    rng, found = random.Random(0), Counter()
    for number in [signal.SIGINT, signal.SIGTERM] * 25:
        child = forked(COMMANDS[name])
        while names_in(here) == FILES:
            time.sleep(0.005)
        time.sleep(rng.uniform(0.01, 1.5))
        os.kill(child.pid, number)
        found.update([(status_of(child, 10), *names_in(here))])
    assert found == {(130, *FILES): 25, (143, *FILES): 25}
    assert "Traceback" not in capfd.readouterr().err


def test_ctrl_c_during_the_import(here):
    code = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda x, y: x == "import" and y[0] == "torch._C" and os.kill(os.getpid(), 2))
import flash_elmo.__main__
"""
    done = subprocess.run([sys.executable, "-c", code, "validate"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"flash-elmo: interrupted\n")


@pytest.mark.parametrize("name", ["elmo", "fit"])
def test_the_next_run_removes_what_a_killed_one_left(here, name):
    def prepare():
        Engine.run = lambda *_, **__: signal.raise_signal(signal.SIGKILL)

    assert status_of(forked(COMMANDS[name], prepare)) == -signal.SIGKILL
    assert [x for x in names_in(here) if x.startswith("out") and x.endswith("flash-elmo-partial")]
    assert run(COMMANDS[name].replace("10000", "1")) == 0
    assert len(names_in(here)) == len(FILES) + 1


@pytest.mark.parametrize("place", ["Engine.run", "WeightFile.read"])
@pytest.mark.parametrize("allocate", [bytearray, torch.empty])
def test_out_of_memory(here, monkeypatch, capsys, place, allocate):
    package = "engine" if place.startswith("Engine") else "checkpoints.weight_file"
    monkeypatch.setattr(f"flash_elmo.{package}.{place}", lambda *_: allocate(1 << 60))
    assert run(COMMANDS["embed"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("flash-elmo: error: Out of memory")
    assert names_in(here) == FILES


def test_a_disk_that_fills_while_train_runs(here, capfd):
    import resource

    def prepare():
        advance = Trainer.advance

        def filling(*arguments):
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
            return advance(*arguments)

        Trainer.advance = filling

    assert status_of(forked(f"{TRAIN} --out out", prepare)) == 2
    assert "error: There is no room for out: File too large." in capfd.readouterr().err
    assert names_in(here) == FILES


def test_a_broken_socket_is_not_a_closed_standard_output(monkeypatch, capsys):
    def send(_):
        ours, theirs = socket.socketpair()
        with ours:
            theirs.close()
            ours.send(b"x")

    monkeypatch.setattr(score, "run", send)
    assert run("score in.txt") == 2
    assert "A connection or pipe was closed" in capsys.readouterr().err


def test_a_full_standard_output(here, capfd):
    def prepare():
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(io.FileIO("/dev/full", "w")))

    assert status_of(forked("predict m in.txt", prepare)) == 2
    assert capfd.readouterr().err == "flash-elmo: error: [Errno 28] No space left on device\n"


@pytest.mark.parametrize("command", ["score x", "--traceback score x", "score x --traceback"])
def test_a_traceback_is_shown_only_when_asked_for(monkeypatch, capsys, command):
    monkeypatch.setattr(score, "run", lambda _: {}["key"])
    assert run(command) == 2
    said = capsys.readouterr().err
    assert "error: KeyError: 'key'" in said
    assert ("in <lambda>" in said) == ("--traceback" in command)
