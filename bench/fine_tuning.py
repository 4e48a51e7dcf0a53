"""The fine-tuning step that is timed, for AllenNLP's `Elmo` and for ours."""

import torch
from torch import Tensor


def loss(elmo: torch.nn.Module, ids: Tensor) -> Tensor:
    result = elmo(ids)
    return result["elmo_representations"][0][result["mask"]].square().mean()


def step(elmo: torch.nn.Module, ids: Tensor) -> Tensor:
    """Forward, backward and plain gradient descent, which holds no memory of its own."""
    elmo.zero_grad()
    value = loss(elmo, ids)
    value.backward()
    with torch.no_grad():
        for parameter in elmo.parameters():
            parameter.sub_(parameter.grad, alpha=1e-3)
    return value.detach()
