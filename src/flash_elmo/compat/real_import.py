"""Imports the real AllenNLP 2.10.1 beside a current torch, spaCy and transformers."""

import sys
from functools import wraps
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import distributions
from importlib.util import find_spec, module_from_spec
from inspect import signature
from types import ModuleType
from typing import Any

from . import _INSTALL_REAL, _folders

_VERSION = "2.10.1"
_NEEDED = "base58", "cached_path", "dill", "lmdb", "nltk", "spacy", "tensorboardX", "transformers"
# Each of AllenNLP's modules is left out if the package beside it is absent, and always for None.
_SET_ASIDE = {
    "allennlp.data.image_loader": "torchvision",
    "allennlp.modules.vision.grid_embedder": "torchvision",
    "allennlp.modules.vision.region_detector": "torchvision",
    "allennlp.nn.checkpoint.fairscale_checkpoint_wrapper": "fairscale",
    "allennlp.nn.parallel.fairscale_fsdp_accelerator": "fairscale",
    "allennlp.commands.push_to_hf": None,
    "allennlp.common.push_to_hf": None,
    "allennlp_models.rc.tools.narrativeqa": None,  # it downloads data as it is imported
}


def import_allennlp() -> None:
    """Put the real package in `sys.modules`, in the place of the one that is being imported."""
    path = [folder for folder in sys.path if folder not in _folders(real=True)]
    spec = PathFinder.find_spec("allennlp", path)
    version = next((found.version for found in distributions(name="allennlp", path=path)), None)
    if spec is None or spec.loader is None or version != _VERSION:
        found = f"{version} is installed" if version else "it is not installed"
        raise ImportError(f"real=True needs AllenNLP {_VERSION}, but {found}. {_INSTALL_REAL}")
    if absent := [name for name in _NEEDED if not find_spec(name)]:
        raise ImportError(f"The real AllenNLP needs {', '.join(absent)}. {_INSTALL_REAL}")
    sys.meta_path.insert(0, _SetAside())
    module = sys.modules["allennlp"] = module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["_has_flash_elmo"] = True
    _import_optimizers()
    _mend_plateau()


def _import_optimizers() -> None:
    """One of them derives from a class that transformers no longer has."""
    import_module("allennlp.modules")  # transformers replaces its own module as these load
    transformers: Any = import_module("transformers")
    if hasattr(transformers, "AdamW"):
        return
    transformers.AdamW = _refusing("AdamW", 'transformers has dropped it. Use the type "adamw"')
    try:
        import_module("allennlp.training.optimizers")
    finally:
        del transformers.AdamW


def _mend_plateau() -> None:
    """This schedule, which BiDAF and ESIM train with, passes torch a `verbose` that it has lost."""
    from allennlp.training.learning_rate_schedulers import ReduceOnPlateauLearningRateScheduler
    from torch.optim.lr_scheduler import ReduceLROnPlateau

    theirs = ReduceOnPlateauLearningRateScheduler

    @wraps(theirs.__init__)
    def without_verbose(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature(without_verbose).bind(self, *args, **kwargs).arguments
        kept = {name: value for name, value in given.items() if name not in ("self", "verbose")}
        super(theirs, self).__init__(ReduceLROnPlateau(**kept))

    theirs.__init__ = without_verbose


def _refusing(name: str, reason: str) -> type:
    """A class that can be named in annotations and derived from, but not used."""

    def refuse(*_: object, **__: object) -> None:
        raise ImportError(f"AllenNLP's {name} is not available: {reason}.")

    return type(name, (), {"__new__": refuse})


class _SetAside(MetaPathFinder, Loader):
    """Only AllenNLP's own modules are stood in for, so no other library is misled."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name not in _SET_ASIDE or ((package := _SET_ASIDE[name]) and find_spec(package)):
            return None
        return ModuleSpec(name, self)

    def exec_module(self, module: ModuleType) -> None:
        package = _SET_ASIDE[module.__name__]
        reason = f"it needs {package}" if package else "it does not work with current libraries"

        def stand_in(name: str) -> type:
            if name.startswith("__"):
                raise AttributeError(name)
            return _refusing(name, reason)

        vars(module)["__getattr__"] = stand_in
