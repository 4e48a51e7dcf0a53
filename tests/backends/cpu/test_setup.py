"""setup.py must compile the targets that Python's own platform expects, whatever the CPU."""

import runpy
import sys
from unittest import mock

import pytest

from tests.helpers import ROOT


@pytest.mark.parametrize(
    "system, python, cpu, family",
    [
        ("win32", "win-amd64", "ARM64", "avx"),
        ("win32", "win-arm64", "ARM64", None),
        ("linux", "linux-x86_64", "x86_64", "avx"),
        ("linux", "linux-aarch64", "aarch64", "neon"),
        ("linux", "linux-ppc64le", "ppc64le", None),
    ],
)
def test_the_targets_follow_pythons_platform(monkeypatch, system, python, cpu, family):
    for name in "setuptools", "pybind11", "pybind11.setup_helpers":
        monkeypatch.setitem(sys.modules, name, mock.MagicMock(build_ext=object))
    monkeypatch.setattr("sysconfig.get_platform", lambda: python)
    monkeypatch.setattr("platform.machine", lambda: cpu)
    with mock.patch("sys.platform", system):
        targets = runpy.run_path(str(ROOT / "setup.py"))["targets"]()
    sources = (ROOT / "csrc" / "targets").glob(f"{family}*.cpp")
    assert set(targets) == {"portable", *(source.stem for source in sources)}
