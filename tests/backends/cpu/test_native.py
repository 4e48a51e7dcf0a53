"""The C++ side's own guards, its choice of target, and the machine code that it compiles to."""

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


def packed(blocks, depth):
    return np.zeros((blocks, 4, depth + 1, 16), np.int32)


GOOD = {
    "char_conv": [
        np.ones((2, 5), np.int32),
        floats(4, 3),
        packed(1, 6),
        2,
        1,
        7,
        False,
        floats(2, 8),
        floats(2, 8),
    ],
    "highway": [floats(2, 5), packed(1, 5), floats(2, 5), floats(2, 10)],
    "linear": [floats(2, 5), packed(1, 5), np.array([0, 2]), floats(3, 9)],
    "lstm": [
        *(floats(4, 64), np.array([0, 3, 1]), np.array([2, 1]), floats(3, 5)),
        *(packed(1, 5), packed(1, 16), 16, 3.0, 3.0, np.array([[0, 0], [1, 0]])),
        *(floats(2, 5), floats(2, 9), floats(3, 5), floats(1, 3, 80)),
    ]
    * 2,
    "layer": [
        *(floats(3, 7), np.array([2, 1]), *(packed(1, 7), packed(1, 5), packed(1, 16)) * 2),
        *(False, 16, 2, 2, floats(2, 2, 5), floats(2, 2, 9), floats(3, 10)),
    ],
    "char_conv_backward": [
        *(np.ones((2, 5), np.int32), floats(4, 3), floats(7, 2, 3), 1, False),
        *(floats(2, 8), floats(2, 8), floats(2, 8), floats(7, 2, 3), floats(7), floats(1, 4, 3)),
    ],
    "highway_backward": [floats(2, 5), floats(2, 10), floats(2, 5), floats(2, 10), floats(2, 5)],
    "lstm_backward": [
        *(floats(1, 3, 80), np.array([2, 1]), floats(3, 5), floats(3, 5)),
        *(packed(1, 5), packed(1, 256), 64, 3.0, 3.0, floats(2, 5), floats(2, 9)),
        *(floats(3, 36), floats(3, 5), floats(3, 9)),
    ],
}


@pytest.mark.parametrize(
    "kernel, place, bad",
    [
        ("char_conv", 0, np.full((2, 5), 4, np.int32)),
        ("char_conv", 0, np.full((2, 5), -1, np.int32)),
        ("char_conv", 0, np.ones((2, 1), np.int32)),
        ("char_conv", 0, np.ones((2, 5), np.int64)),
        ("char_conv", 4, 2),
        ("highway", 0, floats(2, 6)),
        ("highway", 2, floats(1, 5)),
        ("highway", 2, floats(5, 2).T),
        ("highway", 2, np.frombuffer(bytes(40), np.float32).reshape(2, 5)),
        ("linear", 2, np.array([0, 3])),
        ("linear", 2, np.array([0])),
        ("lstm", 0, floats(4, 63)),
        ("lstm", 1, np.array([0, 4, 1])),
        ("lstm", 2, np.array([1, 2])),
        ("lstm", 2, np.array([3])),
        ("lstm", 2, np.array([2, 2])),
        ("lstm", 3, floats(2, 5)),
        ("lstm", 6, 0),
        ("lstm", 11, floats(2, 17)),
        ("lstm", 12, floats(2, 5)),
        ("lstm", 9, np.array([[0, 0], [1, 2]])),
        ("lstm", 9, np.array([[0], [1]])),
        ("lstm", 15, np.array([0, 4, 1])),
        ("char_conv", 8, floats(1, 8)),
        ("highway", 3, floats(2, 5)),
        ("lstm", 13, floats(1, 2, 80)),
        ("char_conv_backward", 3, 2),
        *(("char_conv_backward", 6, floats(2, 8) + bad) for bad in (-1, 4, np.nan)),
        ("lstm_backward", 6, 16),
        *(("layer", place, 0) for place in (9, 10, 11)),
        ("layer", 8, True),
        ("layer", 1, np.array([3])),
        ("layer", 12, floats(2, 1, 5)),
        *(
            (kernel, place, good[:-1])
            for kernel in GOOD
            for place, good in enumerate(GOOD[kernel])
            if kernel.endswith(("backward", "layer")) and isinstance(good, np.ndarray)
        ),
    ],
)
def test_nothing_reaches_a_kernel_unchecked(kernel, place, bad):
    launch, arguments = (
        getattr(_native.Launcher("portable", "fp32", 1, False), kernel),
        GOOD[kernel].copy(),
    )
    launch(*arguments)
    arguments[place] = bad
    with pytest.raises((ValueError, TypeError)):
        launch(*arguments)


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
        _native.Launcher(lacking, "fp32", 1, False)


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
        "avx2": {"avx2", "fma"},
        "portable": set(),
    }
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
        "launcher = native.Launcher('portable', 'int8', 2, False)\n"
        "print(*native.targets(), launcher.multiply_adds(9) > 0)"
    )
    found = output("qemu-x86_64", "-cpu", "Nehalem", sys.executable, "-c", code, _native.__file__)
    assert found.split() == ["portable", "True"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "build, targets",
    [("neon", ["neon", "portable"]), ("neon_dot", ["neon_dot", "neon", "portable"])],
)
def test_arm_chooses_by_what_the_cpu_has(build, targets):
    assert output(*emulated.command(build), "targets").split() == targets


@pytest.mark.slow
def test_a_target_shares_no_code_with_the_others():
    folder = emulated.command("neon")[-1].parent
    for target, symbol in [("portable", "kPortable"), ("neon_dot", "kNeonDot")]:
        exported = output("nm", "-C", "--extern-only", "--defined-only", folder / f"{target}.o")
        names = [name for name in exported.split()[2::3] if not name.startswith("DW.ref")]
        assert names == [f"flash_elmo::{symbol}"]
