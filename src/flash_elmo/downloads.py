"""Files given by URL, downloaded once."""

import hashlib
import re
from pathlib import Path
from urllib.parse import urlsplit

CACHE_VARIABLE = "FLASH_ELMO_CACHE"


def is_url(given: object) -> bool:
    return isinstance(given, str) and given.lower().startswith(("http://", "https://"))


def download(url: str) -> Path:
    """The cached copy, which appears only once it is whole."""
    import pooch

    ending = re.sub(r"[^A-Za-z0-9.-]", "_", urlsplit(url).path.rpartition("/")[2][-80:])
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}-{ending}"
    cache = pooch.create(
        pooch.os_cache("flash-elmo"),
        "",
        env=CACHE_VARIABLE,
        registry={name: None},
        urls={name: url},
    )
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=1 << 16)
    try:
        return Path(cache.fetch(name, downloader=downloader))
    except OSError as error:
        raise OSError(
            f"Could not download {url} into {cache.abspath}: {error}. "
            "Try again, or get the file another way and give its path."
        ) from None
