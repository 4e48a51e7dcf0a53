"""Runs code that was written for AllenNLP or simple_elmo, unchanged."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .simple_elmo import ElmoModel

__all__ = ["ElmoModel", "install"]

# A folder on the path, unlike an import hook, is handed on to spawned workers.
_PACKAGES = Path(__file__).with_name("packages")


def __getattr__(name: str) -> Any:
    """The launcher in __main__.py starts without importing torch."""
    if name != "ElmoModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .simple_elmo import ElmoModel

    return ElmoModel


def install() -> None:
    """Make `import allennlp` and `import simple_elmo` find flash-elmo, even if they are installed.

    Only AllenNLP's ELMo is there. Calling this again does no harm.
    """
    for name in ("allennlp", "simple_elmo"):
        module = sys.modules.get(name)
        if module and Path(getattr(module, "__file__", None) or "").parent != _PACKAGES:
            raise RuntimeError(
                f"{name} itself is already imported. Call flash_elmo.compat.install() before that."
            )
    if sys.path[:1] != [str(_PACKAGES)]:
        sys.path.insert(0, str(_PACKAGES))
