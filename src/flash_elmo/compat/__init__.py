"""Runs code that was written for AllenNLP or simple_elmo, unchanged."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .simple_elmo import ElmoModel

__all__ = ["ElmoModel", "install"]

# A folder on the path, unlike an import hook, is handed on to spawned workers.
_PACKAGES = Path(__file__).with_name("packages")
_REAL_PACKAGES = Path(__file__).with_name("real_packages")
_INSTALL_REAL = (
    "For the real AllenNLP, run `pip install 'flash-elmo[allennlp]'` and `pip install --no-deps "
    "allennlp==2.10.1 allennlp-models==2.10.1`, and use compat's --real or install(real=True)."
)


def __getattr__(name: str) -> Any:
    """The launcher in __main__.py starts without importing torch."""
    if name != "ElmoModel":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .simple_elmo import ElmoModel

    return ElmoModel


def install(real: bool = False) -> None:
    """Make `import allennlp` and `import simple_elmo` find flash-elmo, even if they are installed.

    Only AllenNLP's ELMo is there, unless `real` is true: then the rest is the installed AllenNLP
    2.10.1. Calling this again does no harm, and a plain call does not undo `real`.
    """
    for name in ("allennlp", "simple_elmo"):
        module = sys.modules.get(name)
        if not module or getattr(module, "_has_flash_elmo", False):
            continue
        if Path(getattr(module, "__file__", None) or "").parent != _PACKAGES:
            raise RuntimeError(
                f"{name} itself is already imported. Call flash_elmo.compat.install() before that."
            )
        if real and name == "allennlp":
            raise RuntimeError(
                "flash-elmo's small allennlp is already imported. "
                "Call flash_elmo.compat.install(real=True) before that."
            )
    first = _folders(real or str(_REAL_PACKAGES) in sys.path)
    sys.path[:] = [*first, *(folder for folder in sys.path if folder not in first)]


def _folders(real: bool) -> list[str]:
    return [str(_REAL_PACKAGES), str(_PACKAGES)] if real else [str(_PACKAGES)]
