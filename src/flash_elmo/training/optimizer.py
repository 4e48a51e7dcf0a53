"""Muon (Jordan et al., 2024) for the LSTMs' matrices and the projection, and AdamW for the rest.

Muon steps equally far in every direction that a matrix's gradient has, and so needs much less
text than Adam. torch's own works in bfloat16, which most CPUs emulate slowly.
"""

from typing import Any

import torch
from torch import Tensor

from ..weights import tensors_of
from .network import Network
from .recipe import Recipe

_MOMENTUM = 0.9
_HEAD_GAIN = 2  # most of the softmax's rows get a gradient only now and then
# Five rounds of a x + b x^3 + c x^5 take any singular value from 0.002 to 1 close to 1.
_ROUNDS, _A, _B, _C = 5, 3.4445, -4.775, 2.0315
_ADAM_SIZE = 0.2  # the usual root mean square of Adam's step, so that one rate serves both


class Optimizer:
    def __init__(self, network: Network, recipe: Recipe) -> None:
        self._network, self._recipe = network, recipe
        encoder, stack = network.weights
        # The highways are square, and orthogonalising them would cost more than it gains.
        self._matrices = [p for p in tensors_of((encoder.projection, stack)) if p.dim() == 2]
        self._momenta = [torch.zeros_like(p) for p in self._matrices]
        others = [p for p in network.body if all(p is not matrix for matrix in self._matrices)]
        groups = [
            {
                "params": [p for p in part if (p.dim() == 1) == is_bias],
                "weight_decay": 0 if is_bias else recipe.weight_decay,
                "is_head": part is network.head,
            }
            for part in (others, network.head)
            for is_bias in (False, True)
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self, body_rate: float, head_rate: float) -> None:
        """Clip the gradients, apply them at these fractions of the learning rate, and drop them."""
        recipe = self._recipe
        norm = torch.nn.utils.clip_grad_norm_(self._network.parameters(), recipe.clip)
        if not norm.isfinite():
            raise RuntimeError("Training diverged. Start again with a lower --learning-rate.")
        rate = body_rate * recipe.learning_rate
        for group in self._adam.param_groups:
            group["lr"] = (
                _HEAD_GAIN * head_rate * recipe.learning_rate if group["is_head"] else rate
            )
        self._adam.step()
        for matrix, momentum in zip(self._matrices, self._momenta, strict=True):
            assert matrix.grad is not None
            momentum.lerp_(matrix.grad, 1 - _MOMENTUM)
            direction = orthogonalised(matrix.grad.lerp_(momentum, _MOMENTUM))
            matrix.mul_(1 - rate * recipe.weight_decay)
            matrix.sub_(direction, alpha=rate * _ADAM_SIZE * max(matrix.shape) ** 0.5)
        self._network.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self._adam.load_state_dict(saved["adam"])
        for momentum, value in zip(self._momenta, saved["momenta"], strict=True):
            momentum.copy_(value)


def orthogonalised(x: Tensor) -> Tensor:
    """x with its singular values near 1. The rounds work on the square of its shorter side."""
    if x.shape[0] > x.shape[1]:
        return orthogonalised(x.T).T
    x = x / (x.norm() + 1e-12)
    gram = x @ x.T
    factors: list[Tensor] = []
    for _ in range(_ROUNDS):
        if factors:
            gram = factors[0] @ gram @ factors[0]
        factors.insert(0, gram.addmm(gram, gram, beta=_B, alpha=_C))
        factors[0].diagonal().add_(_A)
    return torch.linalg.multi_dot([*factors, x])
