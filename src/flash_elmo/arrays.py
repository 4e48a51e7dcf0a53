"""What the engine needs of NumPy's arrays and torch's tensors, beyond the slicing that they share.

The CPU's kernels work on arrays, so that predicting imports no torch. A GPU's kernels, the
reference and anything with gradients work on tensors.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or a tensor
State: TypeAlias = tuple[Array, Array]  # an LSTM's h and c


def is_array(x: object) -> bool:
    return hasattr(x, "shape")


def device_of(x: Array) -> Any:
    return "cpu" if isinstance(x, np.ndarray) else x.device


def to_numpy(x: Array) -> np.ndarray:
    """In float32. The result shares memory with `x` where it can."""
    if isinstance(x, np.ndarray):
        return x.astype(np.float32, copy=False)
    return x.float().numpy(force=True)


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


def take(x: Array, indices: np.ndarray, axis: int) -> Array:
    if isinstance(x, np.ndarray):
        return x.take(indices, axis)
    return x.index_select(axis, sent(indices, x.device))


def sent(array: np.ndarray, device: Any) -> Array:
    """As a tensor, without waiting for a GPU. Apple's may read the array after it is freed."""
    import torch

    return torch.from_numpy(array).to(device, non_blocking=device.type != "mps")
