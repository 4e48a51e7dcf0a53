"""Build the manylinux wheels for x86-64, and try each one where there is no compiler.

    python3 scripts/wheels.py [3.12 ...] [--no-pypi-torch]

The compiler, the Pythons and torch come from conda-forge, so this needs micromamba but no
container. A wheel reaches dist/ only after it has passed on every torch that it was tried on.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TOOLS = ROOT / "build" / "wheels" / "tools"
BIN = TOOLS / "bin"
PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
OLDEST_TORCH = re.findall(r'"torch>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[0]
GLIBC = "2.28"  # as torch's own wheels need
# The kernels were tuned with GCC 12.
TOOL_PACKAGES = ["gxx_impl_linux-64=12", f"sysroot_linux-64={GLIBC}", "python=3.12"]
TOOL_PACKAGES += ["auditwheel", "ccache", "patchelf", "uv", "wheel"]
# Only these two, because PyPI's builds of torch bring gigabytes of CUDA libraries with them.
PYPI_TORCH = {PYTHONS[0]: f"torch=={OLDEST_TORCH}", PYTHONS[-1]: "torch"}
COMPILERS = ["cc", "c++", "gcc", "g++", "clang", "clang++"]


def run(*command: str | Path, **options: object) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **options)
    if done.returncode:
        sys.exit(f"{done.stdout}\nThis failed: {' '.join(map(str, command))}")
    return done.stdout


def conda(verb: str, *arguments: str | Path) -> str:
    return run("micromamba", verb, "--override-channels", "-c", "conda-forge", *arguments)


def create(folder: Path, *packages: str) -> Path:
    """A new environment. Returns its Python."""
    conda("create", "--yes", "--quiet", "--no-pyc", "--prefix", folder, *packages)
    return folder / "bin" / "python"


def conda_torches(python: str) -> list[str]:
    """The oldest and the newest supported CPU build that conda-forge has for this Python."""

    def number(version: str) -> list[int]:
        return list(map(int, version.split(".")))

    builds = json.loads(conda("search", "--json", f"pytorch>={OLDEST_TORCH}"))["result"]["pkgs"]
    wanted = re.compile(f"cpu_.*_py{python.replace('.', '')}_")
    found = sorted({x["version"] for x in builds if wanted.match(x["build"])}, key=number)
    # The solver chooses the newest, since a build can be listed and yet not be installable.
    return [f"pytorch={version}=cpu_*" for version in [*found[:1], "*"][: len(found)]]


def build(source: Path, python: str, work: Path) -> Path:
    compiler = BIN / "x86_64-conda-linux-gnu-g++"
    # An old system's C++ library lacks some of GCC 12's, so the module has a private copy.
    linker = f"{compiler} -shared -s -static-libstdc++ -Wl,--exclude-libs,ALL,-Bsymbolic"
    environment = {
        **os.environ,
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "CCACHE_DIR": str(TOOLS.parent / "ccache"),
        # With the same flags for every Python, ccache compiles the kernels once.
        **dict.fromkeys(["CC", "CXX"], f"ccache {compiler}"),
        **dict.fromkeys(["CFLAGS", "CXXFLAGS"], "-DNDEBUG -fwrapv"),
        **dict.fromkeys(["CPPFLAGS", "LDFLAGS"], ""),
        **dict.fromkeys(["LDSHARED", "LDCXXSHARED"], linker),
    }

    def tool(*command: str | Path) -> None:
        run(*command, env=environment, cwd=work)

    def only(pattern: str) -> Path:
        (path,) = work.glob(pattern)
        return path

    interpreter = create(work / "builder", f"python={python}")
    tool("uv", "build", "--quiet", "--wheel", source, "--python", interpreter, "-o", "built")
    # conda's compiler writes its own folder into the module's search path.
    tool("wheel", "unpack", only("built/*.whl"), "-d", "unpacked")
    tool("patchelf", "--remove-rpath", only("unpacked/*/flash_elmo/_native*.so"))
    tool("wheel", "pack", only("unpacked/*"), "-d", ".")
    tag = f"manylinux_{GLIBC.replace('.', '_')}_x86_64"
    tool("auditwheel", "repair", "--plat", tag, "--only-plat", only("*.whl"), "-w", "audited")
    return only("audited/*.whl")


def check(wheel: Path, python: str, torch: str, work: Path) -> None:
    """Install the wheel as a user would, with nothing but its environment on the PATH."""
    from_conda = torch.startswith("pytorch")
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name, "environment")
        interpreter = create(folder, f"python={python}", *([torch] if from_conda else []))
        path = str(interpreter.parent)
        if any(shutil.which(compiler, path=path) for compiler in COMPILERS):
            sys.exit(f"The environment for {torch} has a compiler, so it would prove nothing.")
        bare = {"env": {**os.environ, "PATH": path, "PYTHONPATH": ""}, "cwd": name}
        install = [BIN / "uv", "pip", "install", "--quiet", "--only-binary", ":all:"]
        install += [] if from_conda else ["--no-cache", torch]
        run(*install, "--python", interpreter, wheel, **bare)
        report = run(interpreter, ROOT / "scripts" / "check_install.py", **bare)
    print(
        f"Python {python}, {'conda-forge' if from_conda else 'PyPI'}: {report}", end="", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pythons", nargs="*", help=f"(default: {' '.join(PYTHONS)})")
    parser.add_argument(
        "--no-pypi-torch", action="store_true", help="save two downloads of about 3 GB each"
    )
    args = parser.parse_args()
    if unknown := set(args.pythons) - set(PYTHONS):
        parser.error(f"{', '.join(sorted(unknown))} is not one of {', '.join(PYTHONS)}")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("This needs Linux on x86-64. Use cibuildwheel elsewhere: see CONTRIBUTING.md.")
    if not shutil.which("micromamba"):
        sys.exit("This needs micromamba on the PATH: see CONTRIBUTING.md.")
    if not (BIN / "uv").exists():
        create(TOOLS, *TOOL_PACKAGES)
    (ROOT / "dist").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=TOOLS.parent) as name:
        # The wheels are built from the source archive, which shows that it is complete.
        run(BIN / "uv", "build", "--quiet", "--sdist", ROOT, "--python", BIN / "python", "-o", name)
        (source,) = Path(name).glob("*.tar.gz")
        for python in args.pythons or PYTHONS:
            torches = conda_torches(python)
            if python in PYPI_TORCH and not args.no_pypi_torch:
                torches.append(PYPI_TORCH[python])
            if not torches:
                sys.exit(f"conda-forge has no torch to try the wheel for Python {python} on.")
            with tempfile.TemporaryDirectory(dir=name) as work:
                wheel = build(source, python, Path(work))
                for torch in torches:
                    check(wheel, python, torch, Path(work))
                print("Wrote", shutil.copy(wheel, ROOT / "dist"), flush=True)
        print("Wrote", shutil.copy(source, ROOT / "dist"))


if __name__ == "__main__":
    main()
