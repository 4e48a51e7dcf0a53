"""What `info`, `validate` and `bench` all say about a model and the machine that runs it."""

import math
import platform
from collections.abc import Iterator
from typing import Any

from ..checkpoints.sources import label
from ..checks.tolerance import Error
from .measure import processor


def about(info: dict[str, Any], model: str, model_sha256: str | None) -> dict[str, Any]:
    """A model's `info`, with its name as the user gave it, its hash and the machine."""
    return info | {
        "model": label(model),
        "model_sha256": model_sha256,
        "processor": processor(),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
    }


def lines(facts: dict[str, Any]) -> Iterator[str]:
    """One for each fact that has a value, with the values aligned."""
    width = max(map(len, facts))
    for name, value in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} {part}" for key, part in value.items())
        if value is not None:
            text = str(value)
            yield f"{name:<{width}}  {text if text.isprintable() else repr(text)}"


def error_numbers(error: Error) -> dict[str, float | bool | None]:
    """JSON has no NaN and no infinity, so each becomes null."""
    return {key: x if math.isfinite(x) else None for key, x in error._asdict().items()}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
