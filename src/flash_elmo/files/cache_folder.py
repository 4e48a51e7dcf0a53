"""The folder for downloads and for tuned GPU kernels."""

import os
from pathlib import Path

CACHE_VARIABLE = "FLASH_ELMO_CACHE"


def cache_folder() -> Path:
    if not (folder := os.environ.get(CACHE_VARIABLE)):
        import platformdirs  # `make gpu-check` runs without it

        folder = platformdirs.user_cache_dir("flash-elmo")
    return Path(os.path.abspath(os.path.expanduser(folder)))
