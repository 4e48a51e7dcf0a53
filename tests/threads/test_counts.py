"""How many threads the kernels take, and that each of them gets work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from flash_elmo import threads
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
CORES = threads.cores.__wrapped__  # without its cache
two_cores = pytest.mark.skipif(threads.cores() < 2, reason="needs two cores")


def environment(**given):
    return {name: x for name, x in os.environ.items() if name not in VARIABLES} | given


@pytest.mark.parametrize("given, wanted", CHOICES)
def test_without_torch_the_environment_chooses(monkeypatch, given, wanted):
    monkeypatch.setattr(os, "environ", environment(**given))
    assert threads.torch_default.__wrapped__() == wanted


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


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """Makes the process's list of its groups, and the files of their tree."""

    def make(groups, files):
        for name, content in (files | ({"groups": groups} if groups else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content + "\n")

    monkeypatch.setattr(threads, "_OWN_CGROUPS", tmp_path / "groups")
    monkeypatch.setattr(threads, "_CGROUP_ROOT", tmp_path)
    return make


def version_1(folder, quota):
    return {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": "100000"}


SERVICE = "0::/system.slice/a:b.service"


@pytest.mark.parametrize(
    "groups, files, wanted",
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (SERVICE, {"system.slice/a:b.service/cpu.max": "300000 100000"}, 3),
        (SERVICE, {"system.slice/other.service/cpu.max": "300000 100000"}, 64),
        (
            SERVICE,
            {
                "cpu.max": "max 100000",
                "system.slice/cpu.max": "200000 50000",
                "system.slice/a:b.service/cpu.max": "800000 100000",
            },
            4,
        ),
        ("3:cpu,cpuacct:/docker/1f\n0::/", version_1(".", "50000"), 1),
        ("4:cpuset:/b\n3:cpu:/a/b", version_1("a", "500000") | version_1("a/b", "-1"), 5),
        ("4:cpuset:/b\n3:cpu:/", version_1(".", "-1") | version_1("b", "100000"), 64),
        (None, {}, 64),
    ],
)
def test_the_lowest_quota_on_the_process_s_groups_counts(
    control_groups, monkeypatch, groups, files, wanted
):
    control_groups(groups, files)
    monkeypatch.setattr("flash_elmo._native.usable_cpus", lambda: 64)
    assert CORES() == wanted


@pytest.mark.parametrize(
    "groups, files, wanted",
    [
        ("0::/a/b", {"a/memory.max": "700", "a/b/memory.max": "max"}, 700),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": "800"}, 800),
        ("4:memory:/", {"memory/memory.limit_in_bytes": str(2**63 - 4096)}, 1000),
    ],
)
def test_free_memory_is_within_the_groups_limits(
    control_groups, monkeypatch, groups, files, wanted
):
    control_groups(groups, files)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    assert threads.free_memory() == wanted


@pytest.mark.parametrize("performance_cores, wanted", [(6, 6), (None, 10)])
def test_a_mac_s_efficiency_cores_are_left_out(monkeypatch, performance_cores, wanted):
    def sysctlbyname(name, value, *_):
        if performance_cores is None or name != b"hw.perflevel0.physicalcpu":
            return -1
        value.contents.value = performance_cores
        return 0

    monkeypatch.setattr(os, "environ", environment())
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 10)
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(sys, "platform", "darwin")
    assert threads.torch_default.__wrapped__() == wanted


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
