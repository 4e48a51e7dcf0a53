"""A URL as it may be stored or shown: without its credentials and its query, which hold secrets."""

import re

_SCHEME = r"[a-zA-Z][a-zA-Z0-9]+://|https?:/"  # pathlib turns two slashes into one
_HOST = re.compile(r"(\[[^]]*\]|[^:]*)(:\d*)?")


def is_url(given: object) -> bool:
    return isinstance(given, str) and re.match(r"[a-zA-Z][a-zA-Z0-9]+://", given) is not None


def without_secrets(given: object) -> str:
    """`given` is a name, a path, a URL, or several of them joined by commas."""
    return "".join(map(_cut, re.split(rf"(?=, *(?:{_SCHEME}))", str(given))))


def message_without_secrets(message: str) -> str:
    """The same for every URL that a message quotes."""
    return re.sub(rf"(?:{_SCHEME})[^\s'\"]+", lambda found: without_secrets(found[0]), message)


def _cut(text: str) -> str:
    if not (scheme := re.search(_SCHEME, text)):
        return text
    rest = text[scheme.end() :]
    authority = re.split("[/?#]", rest)[0]
    user, _, host = authority.rpartition("@")
    if not _HOST.fullmatch(host) and "@" in rest:  # The password has a /, ? or # of its own.
        rest = rest.rpartition("@")[2]
    elif "@" in authority:
        rest = rest[len(user) + 1 :]
    return text[: scheme.end()] + re.split("[?#]", rest)[0]
