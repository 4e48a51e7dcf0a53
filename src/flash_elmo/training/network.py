"""The two language models as one torch module, from a window of text to its loss."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from ..backends.base import Backend
from ..engine import TrainableEncoder, TrainableStack
from ..kernel_module import parameter
from ..reference import State
from ..softmax import Softmax
from ..weights import Weights, map_tensors, tensors_of
from .sampled_softmax import Sample, sampled_loss


class Batch(NamedTuple):
    words: np.ndarray  # the distinct words' character ids
    inputs: np.ndarray  # (2, steps, rows): rows of `words`
    targets: np.ndarray  # (2, steps, rows): ids in the vocabulary
    sample: Sample
    dropout: Tensor  # (layers, 2, rows, width): a row has one mask for all its steps


class Network(nn.Module):
    def __init__(self, backend: Backend, weights: Weights, softmax: Softmax) -> None:
        super().__init__()
        self.weights, self.softmax = map_tensors(
            lambda tensor: parameter(tensor.to(backend.device), True), (weights, softmax)
        )
        self.body = nn.ParameterList(tensors_of(self.weights))
        self.head = nn.ParameterList(tensors_of(self.softmax))
        self.encoder = TrainableEncoder(backend, self.weights.encoder)
        self.stack = TrainableStack(backend, self.weights.stack)

    def forward(self, batch: Batch, state: State) -> tuple[Tensor, State]:
        """The summed loss and the next state, which is (layers, 2, rows, size)."""
        _, steps, rows = batch.inputs.shape
        vectors = self.encoder(batch.words)
        layers, (h, c) = self.stack.steps(
            vectors,
            batch.inputs.reshape(2, -1),
            np.full(steps, rows, np.int64),
            state,
            batch.dropout.to(vectors).repeat(1, 1, steps, 1),
        )
        weight, bias, _ = self.softmax
        top = layers[-1].flatten(0, 1)
        loss = sampled_loss(top, batch.targets.ravel(), weight, bias, batch.sample)
        return loss, (h.detach(), c.detach())
