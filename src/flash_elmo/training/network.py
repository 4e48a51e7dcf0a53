"""The two language models as one torch module, from one step's text to its loss."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..backends.reference import ReferenceStack
from ..backends.trainable import TrainableStack
from ..checkpoints.softmax import Softmax
from ..checks.self_check import open_trainable
from ..tensors import as_parameters
from ..weights import Weights, tensors_of
from .sampled_softmax import Sample, sampled_loss


class StepInputs(NamedTuple):
    words: list[str]  # the distinct ones
    inputs: np.ndarray  # (2, steps, rows): rows of `words`
    targets: np.ndarray  # (2, steps, rows): ids in the vocabulary
    sample: Sample
    dropout: Tensor  # (layers, 2, rows, width): a row has one mask for all its steps


class Network(nn.Module):
    """Its engine carries each row's state from step to step."""

    def __init__(self, weights: Weights, softmax: Softmax, device: torch.device) -> None:
        super().__init__()
        self.weights, self.softmax = as_parameters((weights, softmax), device)
        self.body = nn.ParameterList(tensors_of(self.weights))
        self.head = nn.ParameterList(tensors_of(self.softmax))
        self.engine = open_trainable(self.weights, stateful=True)

    def forward(self, batch: StepInputs) -> Tensor:
        """The summed loss."""
        _, steps, rows = batch.inputs.shape
        stack, states = self.engine.stack, self.engine.states
        assert isinstance(stack, TrainableStack | ReferenceStack)
        vectors = self.engine.encoder(self.engine.spell(batch.words))
        layers, (h, c) = stack.steps(
            vectors,
            batch.inputs.reshape(2, -1),
            np.full(steps, rows, np.int64),
            states.for_rows(stack.zero, rows),
            batch.dropout.to(vectors).repeat(1, 1, steps, 1),
        )
        states.carried = h.detach(), c.detach()
        weight, bias, _ = self.softmax
        top = layers[-1].flatten(0, 1)
        return sampled_loss(top, batch.targets.ravel(), weight, bias, batch.sample)
