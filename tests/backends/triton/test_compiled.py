"""Every binary that is shipped, compiled for each chip without a GPU."""

import importlib.metadata
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from flash_elmo.backends import GPU_PRECISIONS
from tests.helpers import ROOT

# What one block may have, from the CUDA programming guide's table of compute capabilities.
SHARED_KIB = {80: 163, 86: 99, 89: 99, 90: 227}
pytestmark = pytest.mark.xdist_group("compiled")  # so that one process compiles for them all
TENSOR_CORE_INPUTS = {"fp32": [], "tf32": ["tf32"], "fp16": ["f16"], "bf16": ["bf16"]}


FLOAT32_ONLY = ("filter_gradients", "character_gradients", "highway_backward")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(("installed", "running", [86]), id="quick"),  # the least shared memory
        *(
            pytest.param(
                (version, use, list(SHARED_KIB)), id=f"{version}-{use}", marks=pytest.mark.slow
            )
            for version in ("installed", "3.6.0")
            for use in ("running", "training")
        ),
    ],
)
def case(request):
    """Triton's version, what the kernels are used for, and the chips."""
    return request.param


@pytest.fixture(scope="module")
def binaries(case):
    pytest.importorskip("triton")
    (version, use, chips), env = case, os.environ | {"TRITON_INTERPRET": "0"}
    if version == "installed":
        version = importlib.metadata.version("triton")
    else:
        folder = ROOT / "build" / f"triton-{version}"
        if not folder.exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
            subprocess.run([*pip, folder, f"triton=={version}"], check=True)
        env["PYTHONPATH"] = str(folder)

    def compile_for(chips):
        command = [
            sys.executable,
            "-m",
            "tests.backends.triton.compile_kernels",
            f"--{use}",
            *map(str, chips),
        ]
        report = json.loads(subprocess.check_output(command, cwd=ROOT, env=env))
        assert version.startswith(report["triton"])
        return report["binaries"]

    with ThreadPoolExecutor() as pool:
        halves = filter(None, [chips[:2], chips[2:]])
        return [row for rows in pool.map(compile_for, halves) for row in rows]


def test_a_few_binaries_serve_every_model_and_batch(binaries, case):
    _, use, chips = case
    counts = Counter((row["capability"], row["precision"]) for row in binaries)
    count = {"running": 7, "training": 14}[use]
    assert counts == {(chip, name): count for chip in chips for name in GPU_PRECISIONS}


def test_the_first_use_check_runs_every_binary(binaries):
    assert [row for row in binaries if not row["self_checked"]] == []


def test_each_fits_in_shared_memory(binaries):
    assert [row for row in binaries if row["shared"] > 1024 * SHARED_KIB[row["capability"]]] == []


def test_none_spills_registers(binaries):
    assert [row for row in binaries if row["spilled"]] == []


def test_each_multiplies_in_the_precision_that_was_asked_for(binaries):
    for row in binaries:
        wanted = TENSOR_CORE_INPUTS[row["precision"]]
        if row["kernel"] in FLOAT32_ONLY:
            wanted = []
        elif row["kernel"].endswith("backward") and wanted:
            wanted = ["tf32"]
        assert row["tensor_core_inputs"] == wanted, row


def test_the_compiler_sees_that_the_matrices_are_aligned(binaries):
    pipelined = [row for row in binaries if row["kernel"] not in FLOAT32_ONLY]
    assert [row for row in pipelined if not row["copies_16_bytes_ahead"]] == []
