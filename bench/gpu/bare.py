"""What the check needs of a machine, and how it runs there with nothing installed."""

import re
import shutil
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Besides what these require themselves. Only the part `cpu` needs psutil, and AllenNLP is optional.
DECLARED = ["torch", "triton", "numpy", "h5py", "tqdm", "psutil"]


def lay_out(folder: Path, checkout: Path = ROOT, wheels: Iterable[Path] = ()) -> None:
    """The package as it is installed, less the CPU's kernels, which a GPU does not need."""
    compiled = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(checkout / "src/flash_elmo", folder / "flash_elmo", ignore=compiled)
    shutil.copytree(checkout / "kernels", folder / "flash_elmo/kernels", ignore=compiled)
    version = re.findall(r'^version = "(.*)"', (checkout / "pyproject.toml").read_text(), re.M)[0]
    (about := folder / f"flash_elmo-{version}.dist-info").mkdir()  # which `model.info` reads
    (about / "METADATA").write_text(f"Name: flash-elmo\nVersion: {version}\n")
    for path in wheels:
        with zipfile.ZipFile(path) as wheel:
            wheel.extractall(folder)
    if not find_spec("zlib_ng"):
        _stand_in_for_zlib_ng(folder)


def block_undeclared(folder: Path) -> None:
    """Hide every other installed package from a process that has `folder` on its path."""
    _stand_in_for_zlib_ng(folder)
    allowed = _with_requirements(DECLARED) | {"allennlp"}
    own = {"bench", *(path.stem for path in folder.iterdir())}
    blocked = [
        module
        for module, owners in metadata.packages_distributions().items()
        if module not in own and allowed.isdisjoint(map(_canonical, owners))
    ]
    code = f"import sys\nsys.modules.update(dict.fromkeys({blocked!r}))\n"
    (folder / "sitecustomize.py").write_text(code)


def _stand_in_for_zlib_ng(folder: Path) -> None:
    """Few machines have it, and Python's own zlib gives the same checksums."""
    if not (package := folder / "zlib_ng").exists():
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "zlib_ng.py").write_text("from zlib import *\n")


def _with_requirements(names: list[str]) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := _canonical(waiting.pop())) not in found:
            found.add(name)
            with suppress(metadata.PackageNotFoundError):  # one for another platform
                needs = (x for x in metadata.requires(name) or [] if "extra ==" not in x)
                waiting += [re.split(r"[^\w.-]", need)[0] for need in needs]
    return found


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
