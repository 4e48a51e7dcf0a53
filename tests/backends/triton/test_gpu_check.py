"""`make gpu-check`, as far as a CPU can run it."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

from bench.gpu.__main__ import PARTS, run_step
from bench.gpu.bare import block_undeclared
from flash_elmo.backends import GPU_PRECISIONS
from tests.command import python
from tests.helpers import ROOT

CHECK = [sys.executable, "-m", "bench.gpu"]


@pytest.mark.parametrize("part", PARTS)
def test_each_part_fits_in_nine_minutes_with_time_to_spare(part):
    assert sum(PARTS[part].values()) <= 9 * 60 - 30


@pytest.mark.slow
def test_the_rehearsal_blocks_every_undeclared_package(tmp_path):
    block_undeclared(tmp_path)
    names = ["numpy", "h5py", "sympy", "pooch", "regex", "xopen", "pandas", "pybind11", "pytest"]
    code = f"from importlib.util import find_spec; print(*filter(find_spec, {names}))"
    assert python(code, env=os.environ | {"PYTHONPATH": str(tmp_path)}).split() == names[:3]


@pytest.mark.skipif(sys.platform == "win32", reason="the check is for Linux")
@pytest.mark.parametrize(
    "script, seconds, result",
    [
        ("echo begun", 60, "passed"),
        ("echo begun; exit 3", 60, "failed: exit status 3"),
        ("echo begun: Device not supported; exit 1", 60, "not run: the tool says"),
        ("echo begun; echo Not run: no compiler; exit 1", 60, "not run: no compiler"),
        ("echo begun; sleep 600", 1, "failed: stopped after 1 seconds"),
    ],
)
def test_a_step_leaves_its_output_however_it_ends(tmp_path, script, seconds, result):
    assert run_step(["sh", "-c", script], tmp_path / "log", seconds, os.environ).startswith(result)
    assert (tmp_path / "log").read_text().startswith("begun")


def test_a_model_can_be_imported_without_the_cpus_kernels():
    """The check compiles no C++ before it runs the GPU."""
    python("import sys; sys.modules['flash_elmo._native'] = None; import flash_elmo.model")


def test_a_tool_that_is_absent_is_recorded_as_not_run(tmp_path):
    assert run_step([tmp_path / "absent"], tmp_path / "log", 1, {}).startswith("not run")


@pytest.mark.slow
def test_without_a_gpu_it_fails_and_says_why(tmp_path):
    pytest.importorskip("triton")
    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    command = [*CHECK, "--only", "check", "--out", tmp_path]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True)
    assert done.returncode == 1 and b"sees no GPU" in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_each_part_s_rehearsal_runs_by_itself(tmp_path, allennlp, part):
    pytest.importorskip("triton")
    text, out = tmp_path / "text.txt", tmp_path / "out"
    text.write_bytes("\ufeffOne  cat\r\n\r\nsat\r\n".encode())
    command = [*CHECK, "--rehearse", "--only", part, "--text", text, "--out", out]
    subprocess.run(command, cwd=ROOT, check=True)
    summary = json.loads((out / f"{part}.json").read_text())
    assert summary["rehearsal"] and summary["steps"] == dict.fromkeys(PARTS[part], "passed")
    assert len(summary["cpu"]["flags"].split()) > 3
    files = [path for path in out.rglob("*") if path.is_file()]
    assert len(files) <= 8
    written = "".join(path.read_text() for path in files)
    wanted = {
        "check": ["bf16 gradients", "over cuDNN"],
        "speed": ["AllenNLP fp32", *(f"| {precision} | no |" for precision in GPU_PRECISIONS)],
        "cpu": ["tokens a second"],
    }
    assert all(phrase in written for phrase in wanted.get(part, [])) and "not run" not in written


@pytest.mark.slow
def test_the_sdist_and_the_wheel_built_from_it_hold_the_kernels(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, ROOT], check=True)
    kernels = {f"kernels/{path.name}" for path in ROOT.glob("kernels/*.py")}
    with tarfile.open(next(tmp_path.glob("*.tar.gz"))) as sdist:
        assert kernels <= {name.partition("/")[2] for name in sdist.getnames()}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"flash_elmo/{name}" for name in kernels} <= set(wheel.namelist())
