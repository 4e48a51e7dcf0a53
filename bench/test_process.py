"""A fresh process for each: the time to the first vector, a fine-tuning step, and peak memory."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from bench import contenders, workloads

NAMES = [contenders.ALLENNLP, contenders.DROP_IN, contenders.OURS]
# A child's ru_maxrss starts from its parent's, so the peak is read from /proc.
PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
EMBED = """
import json, pathlib, sys
from bench import contenders
contender = contenders.make(sys.argv[1], pathlib.Path(sys.argv[2]))
for batch in json.load(sys.stdin):
    contender.embed(batch)
"""
FINE_TUNE = """
import json, pathlib, sys, time
from bench import contenders, fine_tuning
module = contenders.Module(sys.argv[1], pathlib.Path(sys.argv[2]), requires_grad=True)
for batch in json.load(sys.stdin):
    start = time.perf_counter()
    loss = fine_tuning.step(module.elmo, module.to_ids(batch))
print(time.perf_counter() - start, float(loss))
"""
COMMAND = "import sys, flash_elmo.cli; assert flash_elmo.cli.main(sys.argv[1:]) == 0\n"
pytestmark = pytest.mark.shapes("original")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def python(code, *arguments, batches=()):
    command = [sys.executable, "-c", code, *arguments]
    root, given = Path(__file__).parents[1], json.dumps(batches).encode()
    return subprocess.run(command, cwd=root, input=given, check=True, capture_output=True).stdout


@pytest.mark.parametrize("name", NAMES)
def test_first_vector(timed, folder, text, name):
    # Without the interpreter's slow exit, which no user waits for.
    code = EMBED + "import os; os._exit(0)"
    timed(lambda: python(code, name, folder, batches=[text[:1]]), table="start", name=name)


@on_linux
@pytest.mark.parametrize("name", NAMES)
def test_memory_of_one_batch(timed, benchmark, folder, text, name):
    peak = timed(lambda: python(EMBED + PEAK, name, folder, batches=[text[:64]]), table="memory")
    benchmark.extra_info.update(name=name, peak=1024 * int(peak))


@on_linux
def test_the_command(timed, benchmark, folder, text, tmp_path):
    source, output = tmp_path / "text.txt", tmp_path / "out.hdf5"
    source.write_text("".join(" ".join(sentence) + "\n" for sentence in text), encoding="utf-8")
    work = partial(python, COMMAND + PEAK, "embed", source, output, "--model", folder)
    benchmark.extra_info["peak"] = 1024 * int(timed(work, table="command"))
    output.unlink(missing_ok=True)


@pytest.fixture(scope="session")
def losses():
    return {}


@on_linux
@pytest.mark.parametrize("name", [contenders.ALLENNLP, contenders.DROP_IN])
@pytest.mark.parametrize("part", range(workloads.PARTS[workloads.BATCH_32]))
def test_fine_tuning(timed, benchmark, folder, text, quick, losses, part, name):
    """The second step is timed. The first, on one word, pays what is paid once."""
    calls, _ = workloads.part_of(workloads.BATCH_32, part, text, quick)
    if not calls:
        pytest.skip("the text is too short for this part")
    work = partial(python, FINE_TUNE + PEAK, name, folder, batches=[[["warm"]], calls[0]])
    seconds, loss, peak = map(float, timed(work, table=workloads.FINE_TUNING, name=name).split())
    benchmark.extra_info.update(step_seconds=seconds, peak=1024 * peak)
    assert loss == pytest.approx(losses.setdefault((folder, part), loss), rel=1e-4)
