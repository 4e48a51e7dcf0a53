"""Other projects' packages, kept out of the environment that everything else runs in."""

import json
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

_FOLDER = Path(__file__).parents[1] / "build" / "packages"


def installed(*wanted: str, dependencies: bool = False) -> Path:
    """A folder that holds these packages, and if asked those that they need and we lack."""
    folder = _FOLDER / f"{wanted[0].partition('=')[0]}-{zlib.crc32(repr(wanted).encode()):08x}"
    _FOLDER.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):  # two processes run the tests
        if not folder.exists():
            _install(wanted, dependencies, folder)
    return folder


def _install(wanted: Sequence[str], dependencies: bool, folder: Path) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet"]
    if dependencies:  # --target alone would fetch a second torch
        report = subprocess.check_output([*pip, "--dry-run", "--report", "-", *wanted])
        found = [each["metadata"] for each in json.loads(report)["install"]]
        wanted = [f"{each['name']}=={each['version']}" for each in found]
    with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
        target = Path(scratch, "target")
        target.mkdir()
        if wanted:  # unless we have them all
            subprocess.check_call([*pip, "--no-deps", "--no-compile", "--target", target, *wanted])
        target.rename(folder)
