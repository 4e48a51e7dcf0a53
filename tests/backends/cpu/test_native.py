"""The C++ side's copies, its choice of target, and the machine code that it compiles to."""

import platform
import re
import subprocess
import sys

import numpy as np
import pytest

from flash_elmo import _native, load
from flash_elmo.backends import cpu
from tests.emulated import backend as emulated

x86_linux = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux on x86-64"
)


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("to_rows, rows", [([2], [0]), ([0], [3]), ([-1], [0]), ([0, 1], [0])])
def test_no_copy_goes_outside_its_arrays(to_rows, rows):
    with pytest.raises(ValueError, match="do not fit"):
        _native.copy_rows(floats(2, 4), np.array(to_rows), floats(3, 4), np.array(rows), 1)
    with pytest.raises(ValueError, match="does not fit"):
        _native.copy_parts([floats(1, 2, 4)], floats(1, 3, 4), np.array([2]), 1)


def test_forcing_a_target(odd_folder, monkeypatch):
    monkeypatch.setenv("FLASH_ELMO_TARGET", "portable")
    assert cpu.targets() == ["portable"]
    lacking = "avx2" if "neon" in _native.targets() else "neon"
    monkeypatch.setenv("FLASH_ELMO_TARGET", lacking)
    with pytest.raises(ValueError, match=f"FLASH_ELMO_TARGET is '{lacking}', but this CPU"):
        load(odd_folder)
    with pytest.raises(ValueError, match="cannot run"):
        _native.Launcher(lacking, 1)


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@x86_linux
def test_the_targets_are_those_that_linux_reports():
    flags = set(re.search(r"^flags.*", output("cat", "/proc/cpuinfo"), re.M)[0].split())
    avx512 = {"avx512f", "avx512bw"}
    needs = {
        "avx512_bf16": {*avx512, "avx512_vnni", "avx512_bf16"},
        "avx512_vnni": {*avx512, "avx512_vnni"},
        "avx512": avx512,
        "avx_vnni": {"avx2", "fma", "avx_vnni"},
        "avx2": {"avx2", "fma"},
        "portable": set(),
    }
    if "AuthenticAMD" not in output("cat", "/proc/cpuinfo"):  # only AMD's bf16 multiply is fast
        needs = {"avx512_vnni": needs["avx512_vnni"], **needs}
    assert _native.targets() == [target for target in needs if needs[target] <= flags]


@x86_linux
def test_the_extension_links_to_neither_torch_nor_openmp():
    libraries = re.findall(r"NEEDED\s+(\S+)", output("objdump", "-p", _native.__file__))
    assert "libc.so.6" in libraries
    assert not [name for name in libraries if re.search("torch|c10|omp", name)]


@x86_linux
@pytest.mark.slow
def test_the_avx512_tiles_keep_their_sums_in_registers():
    """A spill would leave the vectors right and the speed ruined, on machines that CI may lack."""
    loops = []
    code = output("objdump", "-d", "-C", "--no-show-raw-insn", _native.__file__)
    for function in code.split("\n\n"):
        if "multiply_tile" in function.partition("\n")[0]:
            lines = {
                int(at, 16): text for at, text in re.findall(r"^ +(\w+):\t(.*)", function, re.M)
            }
            for end, text in lines.items():
                if jump := re.match(r"jne +(\w+)", text):
                    loops.append(
                        "\n".join(lines[at] for at in lines if int(jump[1], 16) <= at <= end)
                    )
    for multiply in ("vfmadd231ps", "vdpbf16ps", "vpdpbusd"):
        full = [loop for loop in loops if len(re.findall(multiply + ".*zmm", loop)) == 24]
        assert full, multiply
        assert not any(re.search(r"zmm.*\(%r[sb]p\)|\(%r[sb]p\).*zmm", loop) for loop in full)


@x86_linux
@pytest.mark.slow
def test_an_old_cpu_gets_no_newer_instruction():
    code = (
        "import sys, importlib.util as u\n"
        "native = u.module_from_spec(u.spec_from_file_location('_native', sys.argv[1]))\n"
        "native.__loader__.exec_module(native)\n"
        "launcher = native.Launcher('portable', 2)\n"
        "from numpy import ones; x = ones((3, 3), 'f')\n"
        "native.Linear(launcher, 'int8', x, x[0]).run(launcher, x, out := x * 0)\n"
        "print(*native.targets(), out.round().min() == 4)"
    )
    found = output("qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", code, _native.__file__)
    assert found.split() == ["portable", "True"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "build, targets",
    [
        ("neon", ["neon", "portable"]),
        ("neon_dot", ["neon_dot", "neon", "portable"]),
        ("neon_i8mm", ["neon_i8mm", "neon_dot", "neon", "portable"]),
    ],
)
def test_arm_chooses_by_what_the_cpu_has(build, targets):
    assert output(*emulated.command(build), "targets").split() == targets


@pytest.mark.slow
def test_a_target_shares_no_code_with_the_others():
    folder = emulated.command("neon")[-1].parent
    for target, symbol in [("portable", "kPortable"), ("neon_i8mm", "kNeonI8mm")]:
        exported = output("nm", "-C", "--extern-only", "--defined-only", folder / f"{target}.o")
        names = [name for name in exported.split()[2::3] if not name.startswith("DW.ref")]
        assert names == [f"flash_elmo::{symbol}"]
