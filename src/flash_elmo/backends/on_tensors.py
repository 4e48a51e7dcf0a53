"""What every backend has in common that works on torch's tensors."""

import numpy as np
import torch
from torch import Tensor

from ..tensors import as_tensors
from .base import Backend, T


class TensorBackend(Backend):
    def place(self, weights: T) -> T:
        return as_tensors(weights, self.device)

    def empty(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, device=self.device)

    def copy_rows(self, to: Tensor, to_rows: np.ndarray, source: Tensor, rows: np.ndarray) -> None:
        places = torch.from_numpy(np.stack([to_rows, rows])).to(self.device, non_blocking=True)
        to.index_copy_(0, places[0], source.index_select(0, places[1]))
