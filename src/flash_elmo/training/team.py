"""The processes that `torchrun` started, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..backends import usable_device


class Team(NamedTuple):
    device: torch.device
    rank: int = 0
    size: int = 1

    def own_rows(self, rows: int) -> slice:
        if rows % self.size:
            raise ValueError(f"--batch-size {rows} does not divide among {self.size} processes.")
        return slice(self.rank * rows // self.size, (self.rank + 1) * rows // self.size)

    def averaging(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the processes."""
        return module if self.size == 1 else nn.parallel.DistributedDataParallel(module)

    def gathered(self, own: Tensor, dim: int) -> Tensor:
        parts = [own.contiguous().clone() for _ in range(self.size)]
        if self.size > 1:
            dist.all_gather(parts, own.contiguous())
        return torch.cat(parts, dim)

    def summed(self, *own: float) -> list[float]:
        device = self.device if self.size > 1 else "cpu"  # Apple's GPUs have no float64
        values = torch.tensor([own], dtype=torch.float64, device=device)
        return self.gathered(values, 0).sum(0).tolist()


@contextmanager
def join_team(device: str) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(usable_device(device))
        return
    place = usable_device(f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device)
    if place.type == "cuda":
        torch.cuda.set_device(place)
    dist.init_process_group("nccl" if place.type == "cuda" else "gloo")
    try:
        yield Team(place, dist.get_rank(), dist.get_world_size())
    finally:
        dist.destroy_process_group()
