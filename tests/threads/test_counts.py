"""How many threads the kernels take, and that each of them gets work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from flash_elmo import cpus
from tests.command import on_linux, python
from tests.helpers import ROOT

VARIABLES = "OMP_NUM_THREADS", "MKL_NUM_THREADS"
CHOICES = [
    ({"OMP_NUM_THREADS": "1"}, 1),
    ({"OMP_NUM_THREADS": "2,1"}, 2),
    ({"MKL_NUM_THREADS": "1"}, 1),
    ({"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "1"}, 1),
    ({"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "2"}, 2),
    ({"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": ""}, 1),
]
two_cores = pytest.mark.skipif(cpus.cores() < 2, reason="needs two cores")


def environment(**given):
    return {name: x for name, x in os.environ.items() if name not in VARIABLES} | given


@pytest.mark.parametrize("given, wanted", CHOICES)
def test_without_torch_the_environment_chooses(monkeypatch, given, wanted):
    monkeypatch.setattr(os, "environ", environment(**given))
    assert cpus.torch_default.__wrapped__() == wanted


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, *(given for given, _ in CHOICES)], ids=str)
def test_that_is_the_number_which_torch_chooses(given):
    code = (
        "from flash_elmo import threads; print(threads.count()); "
        "import torch; print(threads.count())"
    )
    alone, with_torch = python(code, env=environment(**given)).split()
    assert alone == with_torch


def test_with_torch_the_kernels_follow_it(set_threads):
    from flash_elmo import threads

    for count in 1, 3:
        set_threads(count)
        assert threads.count() == count


@on_linux
def test_the_affinity_limits_the_threads():
    code = (
        "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
        "from flash_elmo import threads; print(threads.count())"
    )
    assert python(code, env=environment(OMP_NUM_THREADS="8")).split() == ["1"]


@pytest.mark.parametrize(
    "files, wanted",
    [
        ({"cpu.max": "150000 100000\n"}, [2]),
        ({"cpu.max": "max 100000\n"}, []),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [1]),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
        ({}, []),
    ],
)
def test_a_container_s_quota_is_read(tmp_path, monkeypatch, files, wanted):
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(cpus, "_CGROUP", tmp_path)
    assert cpus._quota() == wanted


@on_linux
def test_a_child_that_has_no_torch_keeps_its_threads():
    code = """
import os, flash_elmo
from flash_elmo import threads
threads.cores = lambda: 8
model = flash_elmo.load()
before = model.embed([["A", "fork", "."]])[0]
if os.fork():
    os.wait()
else:
    print(threads.count(), (model.embed([["A", "fork", "."]])[0] == before).all())
"""
    assert python(code, env=environment(OMP_NUM_THREADS="3")).split() == ["3", "True"]


BOUND = """
import os, torch, flash_elmo
from flash_elmo import threads
torch.set_num_threads(2)
torch.ones(1 << 20).exp()
before = set(os.listdir("/proc/self/task"))
flash_elmo.load().embed([["word"] * 50])
new = set(os.listdir("/proc/self/task")) - before
print(threads.count(), min(len(os.sched_getaffinity(int(thread))) for thread in new))
"""


@pytest.mark.slow
@on_linux
@two_cores
@pytest.mark.parametrize("variable", ["OMP_PROC_BIND", "GOMP_CPU_AFFINITY"])
def test_binding_openmp_s_threads_leaves_the_kernels_every_core(variable):
    listed = " ".join(map(str, sorted(os.sched_getaffinity(0))))
    value = {"OMP_PROC_BIND": "close", "GOMP_CPU_AFFINITY": listed}[variable]
    count, cpus_of_a_worker = map(int, python(BOUND, env=environment(**{variable: value})).split())
    assert count == 2 and cpus_of_a_worker >= 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("c++"), reason="needs c++")
def test_a_worker_that_finds_no_job_still_wakes_its_children(tmp_path):
    sources = Path(__file__).with_name("late_worker.cpp"), ROOT / "csrc" / "team.cpp"
    program = tmp_path / "late_worker"
    subprocess.run(["c++", "-std=c++17", "-pthread", *sources, "-o", program], check=True)
    assert "3" in subprocess.check_output([program], text=True).split()
