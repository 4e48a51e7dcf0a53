"""Runs code that was written for AllenNLP or simple_elmo, unchanged."""

import sys
from pathlib import Path

from .simple_elmo import ElmoModel

__all__ = ["ElmoModel", "install"]

# A folder on the path, unlike an import hook, is handed on to spawned workers.
_PACKAGES = Path(__file__).with_name("packages")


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
