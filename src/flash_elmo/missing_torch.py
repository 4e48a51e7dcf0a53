"""In an install without torch, each of our imports of it fails with a line on what to install."""

import sys
from importlib.util import find_spec
from types import FrameType


class MissingTorch(ModuleNotFoundError):
    pass


class _LastFinder:
    """Python asks this only for a module that is nowhere. It leaves others' imports alone."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "torch" and _importer(sys._getframe(1)).startswith("flash_elmo."):  # noqa: SLF001
            raise MissingTorch(
                "This needs torch, which flash-elmo's slim install leaves out: pip install torch",
                name=name,
            )


def _importer(frame: FrameType) -> str:
    """The name of the module whose `import` statement is running."""
    while frame.f_back and frame.f_code.co_filename == "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def explain_if_missing() -> None:
    if "torch" not in sys.modules and find_spec("torch") is None:
        sys.meta_path.append(_LastFinder)
