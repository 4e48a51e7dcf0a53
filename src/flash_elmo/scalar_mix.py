"""The learned average of the layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class ScalarMix(nn.Module):
    """`gamma * sum(softmax(w)[j] * tensors[j])`, with AllenNLP's arguments and parameter names.

    `do_layer_norm` first standardises each tensor over all its unmasked entries at once.
    """

    def __init__(
        self,
        mixture_size: int,
        do_layer_norm: bool = False,
        initial_scalar_parameters: Sequence[float] | None = None,
        trainable: bool = True,
    ) -> None:
        super().__init__()
        initial = initial_scalar_parameters
        if initial is None:
            initial = [0.0] * mixture_size
        if len(initial) != mixture_size:
            raise ValueError(
                f"{len(initial)} scalar mix parameters were given for {mixture_size} layers."
            )
        self.mixture_size = mixture_size
        self.do_layer_norm = do_layer_norm
        self.scalar_parameters = nn.ParameterList(
            nn.Parameter(torch.tensor([float(value)]), trainable) for value in initial
        )
        self.gamma = nn.Parameter(torch.ones(1), trainable)

    def forward(self, tensors: Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
        if len(tensors) != self.mixture_size:
            raise ValueError(f"{len(tensors)} tensors were given to a mix of {self.mixture_size}.")
        if self.do_layer_norm:
            if mask is None:
                raise ValueError("A mix with do_layer_norm needs the mask.")
            tensors = [_standardised(tensor, mask) for tensor in tensors]
        weights = (self.gamma * torch.cat(list(self.scalar_parameters)).softmax(dim=0)).split(1)
        total = weights[0] * tensors[0]
        for weight, tensor in zip(weights[1:], tensors[1:], strict=True):
            total = torch.addcmul(total, weight, tensor)
        return total


def _standardised(tensor: Tensor, mask: Tensor) -> Tensor:
    x = tensor.to(torch.promote_types(tensor.dtype, torch.float32))  # 16-bit sums would overflow.
    mask = mask.unsqueeze(-1)
    count = mask.sum() * x.shape[-1]
    mean = (x * mask).sum() / count
    variance = ((x - mean) * mask).square().sum() / count
    return ((x - mean) / (variance + 1e-13).sqrt()).to(tensor.dtype)
