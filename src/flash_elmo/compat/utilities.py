"""The small functions of AllenNLP that code imports beside its ELMo."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..batches import groups_of
from ..checkpoints.downloads import local
from ..checkpoints.reader import PathLike
from ..checkpoints.urls import without_secrets

T = TypeVar("T")


def cached_path(url_or_filename: PathLike, cache_dir: object = None) -> str:
    """A local path as it is, or a URL's download. That always goes to flash-elmo's own cache."""
    with local(url_or_filename) as path:
        if not path.exists():
            raise FileNotFoundError(f"There is no file {without_secrets(url_or_filename)}.")
        return str(path)


def lazy_groups_of(iterable: Iterable[T], group_size: int) -> Iterator[list[T]]:
    return groups_of(iterable, group_size)


def get_device_of(tensor: Tensor) -> int:
    return tensor.get_device() if tensor.is_cuda else -1


def sort_batch_by_length(tensor: Tensor, sequence_lengths: Tensor) -> tuple[Tensor, ...]:
    """The rows and their lengths, longest first, then the order back and the order there."""
    lengths, order = sequence_lengths.sort(dim=0, descending=True)
    return tensor[order], lengths, order.argsort(), order


def add_sentence_boundary_token_ids(
    tensor: Tensor, mask: Tensor, sentence_begin_token: Any, sentence_end_token: Any
) -> tuple[Tensor, Tensor]:
    """Put a mark before and after each sentence of ids, or of rows of ids. Also gives the mask."""
    if tensor.dim() not in (2, 3):
        raise ValueError(f"tensor must have 2 or 3 dimensions, not {tensor.dim()}.")
    edge = tensor.new_zeros(len(tensor), 1, *tensor.shape[2:])
    marked = torch.cat([edge, tensor, edge], dim=1)
    rows, ends = torch.arange(len(tensor)), mask.sum(dim=1).long() + 1
    marked[:, 0] = torch.as_tensor(sentence_begin_token).detach().to(tensor)
    marked[rows, ends] = torch.as_tensor(sentence_end_token).detach().to(tensor)
    return marked, marked != 0 if tensor.dim() == 2 else (marked > 0).any(dim=2)


def remove_sentence_boundaries(tensor: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Each sentence without its first and last vector, and the mask of what is left."""
    places = torch.arange(tensor.shape[1] - 2, device=tensor.device)
    kept = places < mask.sum(dim=1, keepdim=True).to(tensor.device) - 2
    return tensor[:, 1:-1].where(kept.unsqueeze(2), 0).contiguous(), kept
