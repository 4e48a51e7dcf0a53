"""Weights and arrays as torch's tensors. Nothing that predicts on a CPU imports this."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.forward_ad import unpack_dual

from . import threads
from .arrays import Array
from .weights import map_tensors

T = TypeVar("T")
_PROBE = torch.empty(0, device="cpu")


def tensor(x: Array) -> Tensor:
    """It shares the array's memory."""
    return torch.from_numpy(x) if isinstance(x, np.ndarray) else x


def as_tensors(
    weights: T, device: str | torch.device | None = None, dtype: torch.dtype | None = None
) -> T:
    return map_tensors(lambda x: tensor(x).to(device, dtype), weights)


@torch.inference_mode(False)  # or it would have no version, to show that it has been edited
def parameter(value: Array, requires_grad: bool) -> nn.Parameter:
    threads.note_use()  # torch copies large weights in parallel
    return nn.Parameter(tensor(value).clone(memory_format=torch.contiguous_format), requires_grad)


def as_parameters(weights: T, device: torch.device) -> T:
    """A copy to train."""
    return map_tensors(lambda x: parameter(x, True), as_tensors(weights, device))


def need_derivatives(tensors: Iterable[Tensor]) -> bool:
    """Whether autograd follows any of these now, backwards or in forward mode."""
    backwards = torch.is_grad_enabled()
    return any(
        (backwards and x.requires_grad) or unpack_dual(x).tangent is not None for x in tensors
    )


def in_forward_mode() -> bool:
    """Outside a dual level, `unpack_dual` hands a tensor back as it is."""
    if getattr(torch.autograd.forward_ad, "_current_level", 0) < 0:  # only a short cut
        return False
    return unpack_dual(_PROBE).primal is not _PROBE
