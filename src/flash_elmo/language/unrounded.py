"""Keeps the reference at float32's accuracy, whatever autocast and `allow_tf32` say."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..arrays import Device


@contextmanager
def unrounded(device: Device) -> Iterator[None]:
    """Torch's settings belong to the whole process, so this works around them and changes none."""
    device = torch.device(device)
    names = {"conv1d"} if device.type == "cuda" else set()  # cuDNN uses tf32 by default.
    if device.type in ("cpu", "cuda") and _rounds_products():
        names = {"conv1d", "matmul", "__matmul__"}
    with torch.autocast(device.type, enabled=False), _InFloat64(names):
        yield


def _rounds_products() -> bool:
    try:
        return torch.get_float32_matmul_precision() != "highest"
    except RuntimeError:  # The precision was lowered through the settings of torch 2.9.
        return True


class _InFloat64(TorchFunctionMode):
    """Runs the named functions in float64, which no setting rounds."""

    def __init__(self, names: set[str]) -> None:
        super().__init__()
        self._names = names

    def __torch_function__(
        self,
        function: Callable[..., Tensor],
        types: object,
        args: Sequence[Tensor] = (),
        kwargs: dict[str, object] | None = None,
    ) -> Tensor:
        if function.__name__ not in self._names:
            return function(*args, **(kwargs or {}))
        return function(*(x.double() for x in args), **(kwargs or {})).to(args[0].dtype)
