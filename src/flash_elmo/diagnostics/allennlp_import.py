"""Run AllenNLP's own ELMo, unmodified, on a current Python and PyTorch.

    pip install --no-deps allennlp==2.10.1

AllenNLP no longer installs with its dependencies, and importing it pulls in a dozen
libraries that ELMo never calls. Those are replaced by empty placeholders for the time
of the import. Only local paths work as options and weight files.
"""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types

UNUSED = {
    "base58", "cached_path", "dill", "fairscale", "huggingface_hub", "lmdb", "more_itertools",
    "nltk", "rich", "sacremoses", "scipy", "sklearn", "spacy", "tensorboardX", "termcolor",
    "torchvision", "tqdm", "transformers", "wandb", "_jsonnet",
}  # fmt: skip


class _Placeholder(type):
    """A class that can be subclassed, called and asked for any attribute."""

    def __getattr__(cls, name: str) -> type:
        if name.startswith("_"):
            raise AttributeError(name)
        return _placeholder(name)


def _placeholder(name: str) -> type:
    return _Placeholder(name, (), {"__init__": lambda self, *args, **kwargs: None})


class _EmptyModule(types.ModuleType):
    __path__: list[str] = []  # noqa: RUF012
    __version__ = "0"

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return _placeholder(name)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name.partition(".")[0] in UNUSED:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _EmptyModule(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


def _take_out_unused() -> dict[str, types.ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in UNUSED]
    return {name: sys.modules.pop(name) for name in names}


def load() -> types.ModuleType:
    """Import and return `allennlp.modules.elmo`."""
    importlib.import_module("torch")
    real, finder = _take_out_unused(), _Finder()
    sys.meta_path.insert(0, finder)
    try:
        elmo = importlib.import_module("allennlp.modules.elmo")
    finally:
        sys.meta_path.remove(finder)
        _take_out_unused()
        sys.modules.update(real)
    for module in elmo, sys.modules["allennlp.modules.elmo_lstm"]:
        vars(module)["cached_path"] = str
    return elmo
