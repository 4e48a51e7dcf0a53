"""Windows and macOS, as far as Linux can show. The kernels' own tests run under Wine as well."""

import subprocess
import sys

import pytest

from flash_elmo.backends import cpu
from tests.emulated import backend as emulated

pytestmark = pytest.mark.slow


def test_windows_chooses_the_targets_that_linux_does():
    found = subprocess.check_output([*emulated.command("wine"), "targets"], text=True)
    assert found.split() == list(cpu.targets())


def test_the_kernels_compile_and_link_for_a_mac(tmp_path):
    pytest.importorskip("ziglang", reason="needs ziglang from PyPI")
    sources = [emulated.CSRC / "targets" / f"{x}.cpp" for x in emulated.ALL_TARGETS[emulated.ARM]]
    sources += emulated.DRIVER
    compiler = [sys.executable, "-m", "ziglang", "c++", "-target", "aarch64-macos"]
    flags = ["-std=c++17", "-O1", "-g0", "-ffp-contract=off", "-mcpu=apple_m2"]  # which has i8mm
    subprocess.run([*compiler, *flags, *sources, "-o", tmp_path / "driver"], check=True)
    program = (tmp_path / "driver").read_bytes()
    assert program.startswith(bytes.fromhex("cffaedfe 0c000001"))  # Mach-O, for 64-bit ARM
    assert b"neon_i8mm" in program
