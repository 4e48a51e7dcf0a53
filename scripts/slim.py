"""Write the wheel that does not ask for torch to dist/, and try it in a fresh environment.

    python3 scripts/slim.py [WHEEL]

It is the ordinary wheel, with one dependency fewer and +slim after its version. That wheel is
built here, unless you name one, such as one from `make wheels`.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TARGET_MB = 200


def run(*command: str | Path) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(f"{done.stdout}\nThis failed: {' '.join(map(str, command))}")


def environment(folder: Path, *packages: str | Path) -> Path:
    """A new one that holds these packages. Returns its Python."""
    windows = sys.platform == "win32"
    venv.create(folder, with_pip=True, symlinks=not windows)
    python = folder / ("Scripts/python.exe" if windows else "bin/python")
    run(python, "-m", "pip", "install", *packages)
    return python


def slim_wheel(work: Path, wheel: Path | None = None) -> Path:
    tools = environment(work / "tools", "build", "wheel")
    if wheel is None:  # by way of the source archive, so no earlier build's files get in
        run(tools, "-m", "build", "--outdir", work / "built", ROOT)
        (wheel,) = work.glob("built/*.whl")
    run(tools, "-m", "wheel", "unpack", wheel, "--dest", work / "unpacked")
    (info,) = work.glob("unpacked/*/*.dist-info")
    (info / "METADATA").write_bytes(without_torch((info / "METADATA").read_bytes()))
    info.rename(info.with_name(f"{info.stem}+slim.dist-info"))
    run(tools, "-m", "wheel", "pack", info.parent, "--dest-dir", work)
    (slim,) = work.glob("*.whl")
    return slim


def without_torch(metadata: bytes) -> bytes:
    metadata, count = re.subn(rb"(?m)^Requires-Dist: torch(?![\w.-]).*\n", b"", metadata)
    if not count:
        sys.exit("That wheel does not ask for torch. Is it slim already?")
    return re.sub(rb"(?m)^Version: \S+", rb"\g<0>+slim", metadata, count=1)


def megabytes(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("wheel", nargs="?", type=Path, help="an ordinary wheel for this Python")
    given = parser.parse_args().wheel
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        wheel = slim_wheel(work, given)
        python = environment(work / "fresh", wheel)
        text = ROOT / "src" / "flash_elmo" / "sample.txt"
        run(python, "-I", "-m", "flash_elmo", "embed", text, work / "sample.hdf5")
        size = megabytes(work / "fresh")
        (ROOT / "dist").mkdir(exist_ok=True)
        shutil.copy(wheel, ROOT / "dist")
    print(f"Wrote dist/{wheel.name}.")
    print(f"A fresh environment with it takes {size:.0f} MB. The target is {TARGET_MB} MB.")


if __name__ == "__main__":
    main()
