"""Jobs that are divided among worker processes on this machine."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pyarrow.parquet as pq
import pytest

from flash_elmo import threads
from flash_elmo.cli import main
from flash_elmo.formats.records import Record
from flash_elmo.jobs import chunks, workspace
from flash_elmo.jobs.runner import local_runner
from tests.command import MODEL, arguments, description, embed, names_in, on_linux, read, write_text
from tests.helpers import DATA, ROOT, assert_close, batches
from tests.jobs.test_resume import content, in_child

(SENTENCES,) = batches([200])
slow = partial(pytest.param, marks=pytest.mark.slow)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "PART_TOKENS", 400)
    return write_text(tmp_path / "in.txt", [*SENTENCES, [], ["Zoë", "."], *SENTENCES[:9]])


@pytest.mark.parametrize(
    "name, flags",
    [
        ("out.npz", "--no-tokenize --precision int8"),
        slow("out.hdf5", "--tokenize --layers top"),
        slow("out.npz", "--split-sentences --word the"),
        slow("out.parquet", "--split-sentences --dtype float16"),
        slow("out.h5", "--tokenize --pool mean --matrix --warm-up in.txt"),
    ],
)
def test_workers_write_the_bytes_of_one_process(tmp_path, source, monkeypatch, name, flags):
    monkeypatch.chdir(tmp_path)
    before = psutil.Process().children()
    assert embed(source, name, *flags.split(), "--workers", 3) == 0
    assert psutil.Process().children() == before
    assert embed(source, f"alone-{name}", *flags.split(), "--workers", 1) == 0
    assert content(tmp_path / name) == content(tmp_path / f"alone-{name}")
    assert names_in(tmp_path) == [f"alone-{name}", "in.txt", name]


@pytest.mark.parametrize("flags", ["--per-token --no-tokenize", slow("--json --tokenize")])
def test_workers_print_the_scores_of_one_process(source, capsys, flags):
    printed = []
    write_text(source, [*SENTENCES[:60], [], ["=A1"]])
    for workers in "12":
        assert main(["score", str(source), *flags.split(), "--workers", workers]) == 0
        printed.append(capsys.readouterr())
    assert printed[0] == printed[1] and printed[0].out.count("\n") > 60


def test_carried_state_in_scores_does_not_depend_on_the_chunks(source, monkeypatch, capsys):
    printed = []
    write_text(source, [x[:3] * bool(i % 9) for i, x in enumerate(SENTENCES)])
    for size in 50, 200_000:
        monkeypatch.setattr(workspace, "PART_TOKENS", size)
        assert main(["score", str(source), "--no-tokenize", "--stateful", "--json"]) == 0
        printed.append(capsys.readouterr())
    assert printed[0] == printed[1]


def test_the_input_s_hash_is_that_of_its_keys_and_tokens(tmp_path, source):
    assert embed(source, tmp_path / "out.npz", "--no-tokenize") == 0
    lines = enumerate(source.read_text("utf-8").splitlines())
    hashed = "".join(json.dumps([str(key), line.split()]) for key, line in lines)
    wanted = hashlib.sha256(hashed.encode()).hexdigest()
    assert description(tmp_path / "out.npz")["input_sha256"] == wanted


def test_the_first_bad_line_is_found_before_the_model_is_read(tmp_path, source, capsys):
    source.write_bytes(b"a\n" * 1500 + b"a " * 250_001 + b"\na\n\xff\n")
    assert embed(source, tmp_path / "out.npz", "--workers", 2, model=tmp_path / "absent") == 2
    assert "line 1501, takes a sequence past" in capsys.readouterr().err
    assert names_in(tmp_path) == ["in.txt"]


@on_linux
@pytest.mark.slow
def test_a_worker_that_finds_no_room_names_the_output(tmp_path, source, capfd):
    import resource

    def limit_files():
        workspace.PART_TOKENS = 200_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    output = tmp_path / "out.parquet"
    assert in_child(limit_files, source, output, "--no-tokenize", "--workers", 2) == 2
    said = capfd.readouterr().err
    assert "tokens/s" in said and f"no room for {output}" in said
    assert names_in(tmp_path) == ["in.txt"]


def test_a_worker_imports_no_torch_and_its_death_is_an_error():
    imported = "__import__('flash_elmo.jobs.embedding') and 'torch' in __import__('sys').modules"
    with local_runner(2) as runner:
        assert list(runner.in_order(eval, ["print('stray') or 1", imported])) == [1, False]
        with pytest.raises(RuntimeError, match=r"worker process died \(status 7\)"):
            list(runner.as_finished(os._exit, [7]))


@pytest.mark.parametrize(
    "cores, gigabytes, tokens, wanted",
    [
        (2, 64, 50_000, 1),
        (2, 64, 200_000, 2),
        (1, 64, 200_000, 1),
        (2, 2, 200_000, 1),
        (8, 64, 400_000, 4),
        (8, 64, 700_000, 8),
        (8, 3, 700_000, 2),
    ],
)
def test_the_number_of_workers(monkeypatch, cores, gigabytes, tokens, wanted):
    monkeypatch.setattr(threads, "count", lambda: cores)
    monkeypatch.setattr(threads, "free_memory", lambda: gigabytes * 10**9)
    records = [Record(str(i), [], text="word " * 24) for i in range(tokens // 25)]
    workers, again = chunks.choose_workers(chunks.chunks_of(records, is_protein=False))
    assert workers == wanted
    assert [record for chunk in again for record in chunk] == records


@pytest.mark.parametrize("workers", [1, slow(2)])
@pytest.mark.parametrize("name", ["whole.npz", "whole.hdf5", "words.parquet", "words.npz"])
def test_a_job_that_version_0_1_began_is_finished(tmp_path, name, workers):
    """Each was stopped in its third part, with `PART_TOKENS = 4` and the flags below."""
    shutil.copytree(DATA / "unfinished-0.1", tmp_path, dirs_exist_ok=True)
    flags = ["--layers", "top", "--tokenize"]
    flags += ["--word", "case"] * name.startswith("words") + ["--matrix"] * (name == "words.npz")
    assert (
        embed(tmp_path / "in.txt", tmp_path / name, *flags, "--resume", "--workers", workers) == 0
    )
    assert embed(tmp_path / "in.txt", tmp_path / f"new-{name}", *flags) == 0
    assert_close(*(vectors(tmp_path / x) for x in (name, f"new-{name}")))


def vectors(path):
    if path.suffix == ".parquet":
        return [np.array(row) for row in pq.read_table(path)["vectors"].to_pylist()]
    return {key: x for key, x in read(path).items() if x.dtype.kind == "f"}


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    "victim, number, status, name",
    [
        ("parent", signal.SIGKILL, -9, "out.npz"),
        ("group", signal.SIGINT, 130, "out.hdf5"),
        ("worker", signal.SIGKILL, 2, "out.parquet"),
    ],
)
def test_a_stopped_job_leaves_no_process_and_resumes(
    tmp_path, source, victim, number, status, name
):
    write_text(source, [[f"{i}", *x] for i in range(6) for x in SENTENCES])
    code = (
        "import signal, sys, flash_elmo.cli as cli, flash_elmo.jobs.workspace as workspace; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        "workspace.PART_TOKENS = 400; sys.exit(cli.main())"
    )
    flags = arguments(source, tmp_path / name, "--no-tokenize", "--workers", 2, model=MODEL)
    options = {"cwd": ROOT, "stderr": subprocess.PIPE, "start_new_session": True, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *flags], **options) as parent:
        while not (done := list(tmp_path.glob("*-partial/job-*/*.done"))):
            assert parent.poll() is None
            time.sleep(0.002)
        workers = psutil.Process(parent.pid).children()
        assert all("model-" in " ".join(x.path for x in y.memory_maps()) for y in workers)
        os.kill(
            {"parent": parent.pid, "group": -parent.pid, "worker": workers[0].pid}[victim], number
        )
        _, said = parent.communicate(timeout=60)  # This waits until the workers let go of stderr.
    assert (len(workers), parent.returncode) == (2, status) and "Traceback" not in said
    assert all(file.exists() for file in done)
    assert embed(source, tmp_path / name, "--no-tokenize", "--resume", "--workers", 3) == 0
    assert embed(source, tmp_path / f"alone-{name}", "--no-tokenize", "--workers", 1) == 0
    assert content(tmp_path / name) == content(tmp_path / f"alone-{name}")
