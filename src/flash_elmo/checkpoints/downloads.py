"""Files given by path or by URL. Each URL is downloaded once."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from .folders import Unreadable

CACHE_VARIABLE = "FLASH_ELMO_CACHE"


def is_url(given: object) -> bool:
    return isinstance(given, str) and re.match(r"[a-zA-Z][a-zA-Z0-9]+://", given) is not None


@contextmanager
def local(given: str | os.PathLike[str]) -> Iterator[Path]:
    """Where `given` is on this machine. A download that proves unreadable is not kept."""
    if not is_url(given):
        yield Path(os.path.expanduser(given))
        return
    path = download(str(given))
    try:
        yield path
    except Unreadable as error:
        if not Path(error.file).is_relative_to(path):
            raise
        path.unlink(missing_ok=True)
        raise ValueError(f"{error} It came from {given}, and has been discarded.") from None


def download(url: str) -> Path:
    """The cached copy, which appears only once it is whole."""
    import pooch

    parts = urlsplit(url)
    if parts.scheme not in ("http", "https"):
        raise ValueError(f"Cannot download {url}: only http and https are supported.")
    ending = re.sub(r"[^A-Za-z0-9.-]", "_", parts.path.rpartition("/")[2][-80:])
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}-{ending}"
    folder = pooch.os_cache("flash-elmo")
    cache = pooch.create(folder, "", env=CACHE_VARIABLE, registry={name: None}, urls={name: url})
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)
    try:
        return Path(cache.fetch(name, downloader=downloader))
    except OSError as error:
        raise OSError(
            f"Could not download {url} into {cache.abspath}: {error}. "
            "Try again, or get the file another way and give its path."
        ) from None
