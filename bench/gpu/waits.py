"""Counts, on the CPU, the calls of torch's that would wait for a GPU."""

import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

_READ = {"cpu", "numpy", "tolist", "item", "equal", "allclose"}
_READ |= {"__array__", "__bool__", "__int__", "__float__", "__index__"}
_SIZED_BY_VALUES = {"nonzero", "masked_select", "unique", "unique_consecutive", "bincount"}


class Waits(TorchFunctionMode):
    """Follows which tensors would be on the GPU, starting from those that it is given.

    A `torch.device` stands for the GPU, and the name "cpu" for the host. `places` has the file and
    line of each wait.
    """

    def __init__(self, on_gpu: Iterable[Tensor]) -> None:
        super().__init__()
        self.places: list[str] = []
        self._on_gpu = WeakIdKeyDictionary(dict.fromkeys(on_gpu))

    def note(self) -> None:
        frames = (x for x in reversed(traceback.extract_stack()) if "flash_elmo" in x.filename)
        self.places.append(next((f"{Path(x.filename).name}:{x.lineno}" for x in frames), "caller"))

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        given = tree_leaves((args, kwargs))
        tensors = [x for x in given if isinstance(x, Tensor)]
        there = [x in self._on_gpu for x in tensors]
        to_gpu = any(there) or any(isinstance(x, torch.device) for x in given)
        result = function(*args, **kwargs)
        if name in _READ | _SIZED_BY_VALUES:
            waits = any(there)
        elif name in ("to", "copy_", "tensor", "as_tensor"):
            waits = to_gpu and not (there and all(there[: 1 + (name == "copy_")]))
            waits &= not kwargs.get("non_blocking")
            result = result.view_as(result) if name == "to" and not there[0] else result
        elif name in ("__getitem__", "__setitem__"):  # an index on the host is copied, with a wait
            waits = there[0] and (not all(there) or any(x.dtype == torch.bool for x in tensors[1:]))
        else:
            waits = False
        if waits:
            self.note()
        if name == "cpu":
            return result.view_as(result)
        if to_gpu:
            self._on_gpu.update({x: None for x in tree_leaves(result) if isinstance(x, Tensor)})
        return result
