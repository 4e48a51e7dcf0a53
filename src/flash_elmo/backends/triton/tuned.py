"""The tiles that `flash-elmo tune` chose, in a file for each GPU, precision and set of versions."""

import hashlib
import json
import re
import warnings
from pathlib import Path

import torch
import triton

from ...files.atomic import replacing
from ...files.cache_folder import cache_folder
from ...kernels import tiles  # type: ignore[import-not-found]
from .cuda import Gpu


def candidates(gpu: Gpu, precision: str) -> tiles.Candidates:
    return tiles.candidates(precision, gpu.chip().capability)


def tiles_for(gpu: Gpu, precision: str) -> tiles.Tiles:
    """The tuned ones if there are any, and otherwise each kernel's first candidate."""
    return load(gpu, precision) or tiles.untuned(precision, gpu.chip().capability)


def load(gpu: Gpu, precision: str) -> tiles.Tiles | None:
    """A file can only choose among the candidates, so none can make an untested kernel run."""
    path = path_for(gpu, precision)
    try:
        if path.exists():
            stored = json.loads(path.read_bytes())
            if stored["key"] == _key(gpu, precision):
                return {
                    name: {str(tile): tile for tile in own}[stored["tiles"][name]]
                    for name, own in candidates(gpu, precision).items()
                }
            _ignore(path, "was made for another GPU or other versions", precision)
        elif older := next(path.parent.glob(f"{path.name.rpartition('-')[0]}-*.json"), None):
            _ignore(older, "was made for other versions", precision)
    except OSError as error:
        _ignore(path, f"cannot be read ({error.strerror})", precision)
    except (ValueError, KeyError, TypeError, RecursionError):
        _ignore(path, "is damaged", precision)
    return None


def save(gpu: Gpu, precision: str, chosen: tiles.Tiles) -> None:
    stored = {"key": _key(gpu, precision), "tiles": {k: str(tile) for k, tile in chosen.items()}}
    with replacing(path_for(gpu, precision)) as file:
        file.write(json.dumps(stored, indent=2).encode())


def path_for(gpu: Gpu, precision: str) -> Path:
    name = re.sub(r"\W+", "_", gpu.chip().name)
    digest = hashlib.sha256(json.dumps(_key(gpu, precision)).encode()).hexdigest()[:16]
    return cache_folder() / "tuned" / f"{name}-{precision}-{digest}.json"


def _key(gpu: Gpu, precision: str) -> dict[str, str]:
    """The kernels' source stands for flash-elmo's version, so tuning outlasts other upgrades."""
    source = b"".join(map(Path.read_bytes, sorted(Path(tiles.__file__).parent.glob("*.py"))))
    name, (major, minor), multiprocessors = gpu.chip()
    return {
        "gpu": f"{name}, sm_{major}{minor}, {multiprocessors} multiprocessors",
        "precision": precision,
        "torch": str(torch.__version__),
        "triton": triton.__version__,
        "kernels": hashlib.sha256(source).hexdigest(),
    }


def _ignore(path: Path, reason: str, precision: str) -> None:
    warnings.warn(
        f"{path} {reason}, so the GPU kernels run untuned. "
        f"Run `flash-elmo tune --precision {precision}`, or delete the file.",
        stacklevel=1,
    )
