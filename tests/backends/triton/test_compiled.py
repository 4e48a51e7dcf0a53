"""The binaries that may run, compiled for each chip without a GPU."""

import importlib.metadata
import json
import os
import subprocess
import sys
from collections import Counter
from typing import NamedTuple

import pytest

from bench.packages import installed
from flash_elmo.backends import GPU_PRECISIONS, OLDEST_TRITON
from tests.helpers import ROOT

# What one block may have, from the CUDA programming guide's table of compute capabilities.
SHARED_KIB = {75: 64, 80: 163, 86: 99, 89: 99, 90: 227, 100: 227, 120: 99}
TENSOR_CORE_INPUTS = {"tf32x3": ["tf32"], "tf32": ["tf32"], "fp16": ["f16"], "bf16": ["bf16"]}


class Case(NamedTuple):
    chip: int
    precisions: tuple[str, ...] = ("fp32", "fp16")
    options: tuple[str, ...] = ("--training",)
    triton: str = "installed"

    def param(self, *marks):
        name = f"{self.triton}-sm_{self.chip}" if marks else "quick"
        group = pytest.mark.xdist_group(f"compiled-{name}")  # so that one process compiles it
        return pytest.param(self, id=name, marks=[group, *marks])


SLOW = [
    # One chip for each generation of matrix instruction.
    *(Case(chip, GPU_PRECISIONS, ("--training", "--candidates")) for chip in (86, 90, 100, 120)),
    *(Case(chip, GPU_PRECISIONS) for chip in (80, 89)),
    Case(75, ("fp32",), ("--training", "--candidates")),
    *(Case(75, ("fp32",), triton=version) for version in (f"{OLDEST_TRITON}.0", "3.6.0")),
    *(Case(chip, triton=f"{OLDEST_TRITON}.0") for chip in (86, 90)),
    *(Case(chip, triton="3.6.0") for chip in (90, 120)),
]


@pytest.fixture(
    scope="module",
    params=[Case(86, options=()).param(), *(case.param(pytest.mark.slow) for case in SLOW)],
)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def binaries(case):
    pytest.importorskip("triton")
    version, env = case.triton, os.environ | {"TRITON_INTERPRET": "0"}
    if version == "installed":
        version = importlib.metadata.version("triton")
    else:
        env["PYTHONPATH"] = str(installed(f"triton=={version}"))
    command = [sys.executable, "-m", "tests.backends.triton.compile_kernels", str(case.chip)]
    command += [*case.precisions, *case.options]
    report = json.loads(subprocess.check_output(command, cwd=ROOT, env=env))
    assert version.startswith(report["triton"])
    return report["binaries"]


def test_a_few_binaries_serve_every_model_and_batch(binaries, case):
    counts = Counter(row["precision"] for row in binaries if row["untuned"])
    assert counts == dict.fromkeys(case.precisions, 18 if case.options else 8)


def test_the_first_use_check_runs_every_binary(binaries):
    assert [row for row in binaries if row["untuned"] and not row["self_checked"]] == []


def test_each_fits_in_shared_memory(binaries, case):
    assert [row for row in binaries if row["shared"] > 1024 * SHARED_KIB[case.chip]] == []


def test_none_spills_registers(binaries):
    assert [row for row in binaries if row["spilled"]] == []


def test_each_multiplies_in_the_precision_that_was_asked_for(binaries, case):
    for row in binaries:
        own, asked = row["constants"].get("PRECISION"), row["precision"]
        backward = row["kernel"].endswith("backward") or row["constants"].get("BACKWARD")
        allowed = ["fp32", "tf32x3"] if asked == "fp32" else ["tf32" if backward else asked]
        found, wanted = row["tensor_core_inputs"], TENSOR_CORE_INPUTS.get(own, [])
        assert own in [*allowed, None], row
        assert found == wanted or (case.chip, own, found) == (100, "bf16", ["f16"]), row


def test_the_compiler_sees_that_the_matrices_are_aligned(binaries, case):
    if case.chip == 75:
        pytest.skip("it has no instruction that copies ahead")
    if (case.triton, case.chip) == ("3.2.0", 90):  # which cannot pipeline Hopper's own tf32 product
        binaries = [
            row
            for row in binaries
            if not (row["constants"]["ROWS"] == 64 and row["tensor_core_inputs"] == ["tf32"])
        ]
    pipelined = [row for row in binaries if "PRECISION" in row["constants"]]
    assert [row for row in pipelined if not row["copies_16_bytes_ahead"]] == []
