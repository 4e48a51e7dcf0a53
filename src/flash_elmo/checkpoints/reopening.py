"""Finds the model that a task folder or stored vectors were made with, and checks its hash."""

from collections.abc import Callable
from itertools import product
from typing import Protocol, TypeVar

from .assumed import OptionsUnknown
from .downloads import cached_copies
from .sources import UNTRAINED, Source, label, parts_of
from .urls import is_url


class Hashed(Protocol):
    sha256: str | None


M = TypeVar("M", bound=Hashed)


def reopen(
    source: Source, sha256: str | None, load: Callable[[Source], M], download: bool = True
) -> M | None:
    """The model that `load` gives for `source`, or None if its hash is not `sha256`.

    Without `download`, a URL is only sought in the cache. It may have been stored without its
    secrets, so each download of the same file name is tried, and the hash tells which is right.
    """
    if isinstance(source, str):
        source = source.removesuffix(UNTRAINED)
    parts = parts_of(source)
    if download or not any(map(is_url, parts)):
        return _confirmed(source, sha256, load)
    copies = [cached_copies(str(part)) if is_url(part) else [part] for part in parts]
    for files in product(*copies):
        try:
            model = _confirmed(files[0] if len(files) == 1 else (files[0], files[1]), sha256, load)
        except ValueError:  # These files belong to other models.
            continue
        if model is not None:
            return model
    raise FileNotFoundError(
        f"The model from {label(source)} is not in the download cache. "
        "Give its path or its whole URL as --model."
    )


def _confirmed(source: Source, sha256: str | None, load: Callable[[Source], M]) -> M | None:
    try:
        model = load(source)
    except OptionsUnknown:
        if sha256 is None or isinstance(source, tuple | list):
            raise
        model = load(("original", source))  # The hash covers the options, so it confirms them.
    return model if sha256 in (None, model.sha256) else None
