"""What a user waits for and pays before the first vector, with the files in the page cache."""

import compileall
import json
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import flash_elmo

COMMAND = Path(sysconfig.get_path("scripts"), "flash-elmo")
YARDSTICK = "import numpy, h5py"
WORKER = """
import json, sys, flash_elmo
model = flash_elmo.load(sys.argv[1], cache_mb=int(sys.argv[2]))
for sentence in json.loads(input()):
    model.embed([sentence])
print(flush=True)
sys.stdin.read()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="session", autouse=True)
def bytecode():
    """As pip leaves it. An editable install may have none."""
    compileall.compile_dir(Path(flash_elmo.__file__).parent, quiet=1)


@pytest.fixture(scope="session")
def packed(folder, tmp_path_factory):
    path = tmp_path_factory.mktemp("packed") / "int8.h5"
    run(COMMAND, "pack", path, "--model", folder, "--precision", "int8")
    yield path
    path.unlink()


@pytest.fixture
def embed_one_line(text, tmp_path):
    (line := tmp_path / "line.txt").write_text(" ".join(text[1]) + "\n", encoding="utf-8")
    return "embed", line, tmp_path / "out.hdf5", "--force"


def run(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def start_row(label, target, *arguments):
    """The two take turns, and the first turn is not counted."""
    ratios = [run(COMMAND, *arguments) / run(sys.executable, "-c", YARDSTICK) for _ in range(6)]
    return f'{label}, as a multiple of `python -c "{YARDSTICK}"`', ".1f", target, ratios[1:]


def megabytes(model, cache_mb, sentences, workers=1):
    """What these workers hold together. A page that several share counts once."""
    command, pipe = [sys.executable, "-c", WORKER, model, str(cache_mb)], subprocess.PIPE
    with ExitStack() as stack:
        started = []
        for _ in range(workers):
            worker = stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
            worker.stdin.write(json.dumps(sentences).encode() + b"\n")
            worker.stdin.flush()
            assert worker.stdout.readline()
            started.append(Path(f"/proc/{worker.pid}/smaps_rollup"))
        sizes = [kilobytes(path) for path in started]
    # The first worker is charged for the libraries too, whoever else has them open.
    private = [size["Private_Clean"] + size["Private_Dirty"] for size in sizes[1:]]
    return (sizes[0]["Rss"] + sum(private)) * 1024 / 1e6


def kilobytes(path):
    lines = path.read_text().splitlines()[1:]
    return {line.split(":")[0]: int(line.split()[1]) for line in lines}


@pytest.mark.shapes("mini")
def test_commands(record, folder, embed_one_line):
    one_line = *embed_one_line, "--model", folder
    record(
        lambda: [
            start_row("`flash-elmo --help`", "at most 1", "--help"),
            start_row("`flash-elmo embed` on one line", "at most 3", *one_line),
        ]
    )


@on_linux
@pytest.mark.shapes("original")
def test_memory_after_one_call(record, folder, text):
    label = "MB after `load()` and one call, with no cache"
    record(lambda: [(label, ".0f", "at most 550", [megabytes(folder, 0, text[1:2])])])


@pytest.mark.shapes("original")
def test_a_packed_model_s_start(record, packed, embed_one_line):
    label = "`flash-elmo embed` on one line, packed in int8"
    record(lambda: [start_row(label, "at most 3", *embed_one_line, "--model", packed)])


@on_linux
@pytest.mark.shapes("original")
def test_packed_workers(record, packed, text):
    def rows():
        one, three = (megabytes(packed, 16, text[:50], workers) for workers in (1, 3))
        label = "MB of a worker after short calls, packed in int8, with a 16 MB cache"
        return [
            (label, ".0f", "at most 260", [one]),
            ("MB that each further worker adds", ".0f", "at most 130", [(three - one) / 2]),
        ]

    record(rows)


@pytest.mark.shapes("original")
def test_a_packed_model_s_speed(record, packed, folder, text):
    def seconds(model, sentences):
        start = time.perf_counter()
        model.embed(sentences)
        return time.perf_counter() - start

    def rows():
        models = flash_elmo.load(folder, precision="int8"), flash_elmo.load(packed)
        times = [[seconds(model, text[turn::6]) for model in models] for turn in range(6)]
        ratios = [unpacked / mapped for unpacked, mapped in times[1:]]
        return [("a corpus in int8, packed, against unpacked", ".0%", "95%", ratios)]

    record(rows)
