"""Files given by path or by URL. Each URL is downloaded once."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from ..files.cache_folder import cache_folder
from .weight_file import Mismatch


def is_url(given: object) -> bool:
    return isinstance(given, str) and re.match(r"[a-zA-Z][a-zA-Z0-9]+://", given) is not None


def path_of(given: str | os.PathLike[str]) -> Path:
    """Where `given` is on this machine, or would be once it was downloaded."""
    if not is_url(given):
        return Path(os.path.expanduser(given))
    ending = re.sub(r"[^A-Za-z0-9.-]", "_", urlsplit(str(given)).path.rpartition("/")[2][-80:])
    return cache_folder() / f"{hashlib.sha256(str(given).encode()).hexdigest()[:16]}-{ending}"


@contextmanager
def local(given: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield `given`'s path, for a block that reads nothing else that could be at fault.

    If the block finds a download unusable, it is discarded and its URL is named.
    """
    path = path_of(given)
    if not is_url(given):
        yield path
        return
    if not path.exists():
        _download(str(given), path)
    try:
        with naming_origin(given):
            yield path
    except Mismatch:
        raise
    except (ValueError, FileNotFoundError) as error:
        with suppress(OSError):
            path.unlink()
        kind = ValueError if isinstance(error, ValueError) else FileNotFoundError
        raise kind(f"{error} It came from {given}, and has been discarded.") from None


@contextmanager
def naming_origin(given: str | os.PathLike[str]) -> Iterator[None]:
    """If the block finds that files disagree, say where this one came from."""
    try:
        yield
    except Mismatch as error:
        if not is_url(given):
            raise
        name = path_of(given).name
        raise Mismatch(f"{error} {name} came from {given}, and is still cached.") from None


def _download(url: str, path: Path) -> None:
    import pooch  # both are slow to import

    from ..files.destination import claimed

    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"Cannot download {url}: only http and https are supported.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with claimed(path, wait=True) as folder:
            if path.exists():  # another process was downloading it
                return
            try:
                pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)(
                    url, folder / "new", None
                )
                (folder / "new").replace(path)
            finally:
                (folder / "new").unlink(missing_ok=True)
    except OSError as error:
        raise OSError(
            f"Could not download {url} into {path.parent}: {error}. "
            "Try again, or get the file another way and give its path."
        ) from None
