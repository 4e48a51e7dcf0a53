"""Files given by path or by URL. Each URL is downloaded once."""

import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from ..files.cache_folder import cache_folder
from . import published
from .folders import Entry, refuse_lfs_pointer
from .urls import is_url, without_secrets
from .weight_file import Mismatch

_KEY_DIGITS = 16


def path_of(given: str | os.PathLike[str]) -> Path:
    """Where `given` is on this machine, or would be once it was downloaded."""
    if not is_url(given):
        return Path(os.path.expanduser(given))
    key = hashlib.sha256(str(given).encode()).hexdigest()[:_KEY_DIGITS]
    return cache_folder() / f"{key}-{_file_name(str(given))}"


def cached_copies(url: str) -> list[Path]:
    """The downloads that have this URL's file name, the newest first."""
    found = cache_folder().glob(f"{'?' * _KEY_DIGITS}-{_file_name(url)}")
    return sorted(found, key=os.path.getmtime, reverse=True)


def _file_name(url: str) -> str:
    name = urlsplit(without_secrets(url)).path.rpartition("/")[2]
    return re.sub(r"[^A-Za-z0-9.-]", "_", name[-80:])


@contextmanager
def local(given: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield `given`'s path, for a block that reads nothing else that could be at fault.

    If the block finds a download unusable, it is discarded and its URL is named.
    """
    path = path_of(given)
    if not is_url(given):
        refuse_lfs_pointer(path)
        yield path
        return
    if not path.exists():
        _download(str(given), path)
    try:
        refuse_lfs_pointer(path)
        _verify_once(path, published.SUMS.get(str(given)))
        with naming_origin(given):
            yield path
    except Mismatch:
        raise
    except (ValueError, FileNotFoundError) as error:
        with suppress(OSError):
            path.unlink()
        kind = ValueError if isinstance(error, ValueError) else FileNotFoundError
        origin = without_secrets(given)
        raise kind(f"{error} It came from {origin}, and has been discarded.") from None


@contextmanager
def naming_origin(given: str | os.PathLike[str]) -> Iterator[None]:
    """If the block finds that files disagree, say where this one came from."""
    try:
        yield
    except Mismatch as error:
        if not is_url(given):
            raise
        name, origin = path_of(given).name, without_secrets(given)
        raise type(error)(f"{error} {name} came from {origin}, and is still cached.") from None


def verify(file: Entry, checksum: published.Checksum) -> None:
    found = hashlib.new(checksum.algorithm, usedforsecurity=False)
    with file.open("rb") as content:
        while block := content.read(1 << 20):
            found.update(block)
    if found.hexdigest() != checksum.value:
        raise ValueError(
            f"{file.name} has the {checksum.algorithm.upper()} sum {found.hexdigest()}, but the "
            f"published one is {checksum.value}, so it is damaged or another file. To use it all "
            "the same, download it yourself and give its path."
        )


def _verify_once(path: Path, checksum: published.Checksum | None) -> None:
    """An empty file beside the download records the check, which takes about a second."""
    if checksum and not _record_of_check(path).exists():
        verify(path, checksum)
        with suppress(OSError):  # A shared cache may be read-only.
            _record_of_check(path).touch()


def _record_of_check(path: Path) -> Path:
    return path.with_name(f"{path.name}.verified")


def _download(url: str, path: Path) -> None:
    import pooch  # both are slow to import

    from ..files.destination import whole_or_nothing

    shown = without_secrets(url)
    if urlsplit(shown).scheme not in ("http", "https"):
        raise ValueError(f"Cannot download {shown}: only http and https are supported.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_or_nothing(path, wait=True) as partial:
            if not path.exists():  # Another process may just have downloaded it.
                _record_of_check(path).unlink(missing_ok=True)
                has_bar = sys.stderr is not None
                pooch.HTTPDownloader(progressbar=has_bar, chunk_size=1 << 16)(url, partial, None)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Could not download {shown} into {path.parent}: {_reason(error)}. "
            "Try again, or get the file another way and give its path."
        ) from None


def _reason(error: BaseException) -> str:
    """The HTTP libraries' own messages quote whole URLs, so none of them is passed on."""
    from http.client import responses

    if (response := getattr(error, "response", None)) is not None:
        status = f"{response.status_code} {responses.get(response.status_code, '')}"
        return f"the server answered {status.strip()}"
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, OSError) and isinstance(cause.errno, int) and cause.strerror:
            return cause.strerror
        cause = cause.__cause__ or cause.__context__
    is_ours = isinstance(error, OSError) and type(error).__module__ == "builtins"
    return str(error).rstrip(".") if is_ours else type(error).__name__
