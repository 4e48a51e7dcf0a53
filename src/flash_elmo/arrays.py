"""What the engine needs of NumPy's arrays and torch's tensors, beyond the slicing that they share.

The CPU's kernels work on arrays, so that predicting imports no torch. A GPU's kernels, the
reference and anything with gradients work on tensors.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import torch

Array: TypeAlias = Any  # a NumPy array or a tensor
Device: TypeAlias = "torch.device | str"  # the string "cpu" needs no torch
State: TypeAlias = tuple[Array, Array]  # an LSTM's h and c


def is_array(x: object) -> bool:
    return hasattr(x, "shape")


def device_of(x: Array) -> Device:
    return "cpu" if isinstance(x, np.ndarray) else x.device


def to_numpy(x: Array) -> np.ndarray:
    """In float32. The result shares memory with `x` where it can."""
    if isinstance(x, np.ndarray):
        return x.astype(np.float32, copy=False)
    import torch

    # `x.numpy()` would mark the storage as seen by NumPy, and a parameter's edits could then be
    # found only by a checksum. DLPack shares the memory without that.
    return torch.from_dlpack(x.detach().float().cpu().resolve_neg()).numpy()


def like(model: Array, x: Array) -> Array:
    """`x` with the model's kind, type and device."""
    if isinstance(model, np.ndarray):
        return to_numpy(x)
    import torch

    return (torch.from_numpy(x) if isinstance(x, np.ndarray) else x).to(model)


def detached(x: Array) -> Array:
    return x if isinstance(x, np.ndarray) else x.detach()


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts, axis)
    import torch

    return torch.cat(list(parts), axis)


def take(x: Array, indices: Array, axis: int) -> Array:
    if isinstance(x, np.ndarray):
        return x.take(indices, axis)
    return x.index_select(axis, sent(indices, x.device))


def sent(array: Array, device: "torch.device") -> Array:
    """As a tensor, without waiting for a GPU. Apple's may read the array after it is freed."""
    import torch

    return torch.as_tensor(array).to(device, non_blocking=device.type != "mps")
