"""AllenNLP's `ElmoLstm`: the two stacks of LSTMs, and the state that they carry."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..backends import Settings
from ..engine.core import make_stack
from ..engine.sentences import Sentences, lengths_of
from ..engine.stack import Stack
from ..engine.states import States
from ..reference import State
from ..weights import LstmWeights, StackWeights
from .kernel_module import KernelModule, linear
from .tracing import untraced


class LstmCell(nn.Module):
    """Holds the parameters of one layer in one direction."""

    def __init__(self, cell: LstmWeights, requires_grad: bool) -> None:
        super().__init__()
        self.memory_cell_clip_value = cell.cell_clip
        self.state_projection_clip_value = cell.proj_clip
        self.input_linearity = linear(cell.input, None, requires_grad)
        self.state_linearity = linear(cell.recurrent, cell.bias, requires_grad)
        self.state_projection = linear(cell.projection, None, requires_grad)

    def _clips(self) -> tuple[float, float]:
        cell, projection = self.memory_cell_clip_value, self.state_projection_clip_value
        return float(cell or math.inf), float(projection or math.inf)

    def _weights(self) -> LstmWeights:
        return LstmWeights(
            self.input_linearity.weight.T,
            self.state_linearity.weight.T,
            self.state_linearity.bias,
            self.state_projection.weight.T,
            *self._clips(),
        )


class ElmoLstm(KernelModule, States):
    """It serves as its engine's `States`, and holds the state under AllenNLP's name."""

    _skip_connections = True

    def __init__(
        self, weights: StackWeights, requires_grad: bool, stateful: bool, settings: Settings
    ) -> None:
        super().__init__()
        self._settings = settings
        self._skip_connections = weights.skip_connections
        self.stateful, self.carried = stateful, None
        self.requires_grad = requires_grad
        self.num_layers = len(weights.layers)
        self.cell_size, self.hidden_size = weights.layers[0][0].projection.shape
        self.input_size = self.hidden_size
        for i, (forward, backward) in enumerate(weights.layers):
            self.add_module(f"forward_layer_{i}", LstmCell(forward, requires_grad))
            self.add_module(f"backward_layer_{i}", LstmCell(backward, requires_grad))

    @untraced
    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """(layers, sentences, steps, 2 * width), from word vectors (sentences, steps, width)."""
        if mask.dim() != 2 or inputs.shape != (*mask.shape, self.input_size):
            raise ValueError(
                f"inputs must be (sentences, steps, {self.input_size}) and mask "
                f"(sentences, steps), not {tuple(inputs.shape)} and {tuple(mask.shape)}."
            )
        vectors = inputs[mask.bool()]
        sentences = Sentences.in_order(lengths_of(mask.bool().numpy(force=True), "mask"))
        layers = self.run(self._stack(vectors.requires_grad), vectors, sentences)[1:]
        return torch.stack([sentences.padded(x, mask.shape[1]) for x in layers.to(self._dtype)])

    @property
    def carried(self) -> State | None:
        return self._states

    @carried.setter
    def carried(self, state: State | None) -> None:
        self._states = state

    @property
    def _dtype(self) -> torch.dtype:
        return self._cells()[0][0].state_projection.weight.dtype

    def _cells(self) -> list[tuple[LstmCell, LstmCell]]:
        return [
            (getattr(self, f"forward_layer_{i}"), getattr(self, f"backward_layer_{i}"))
            for i in range(self.num_layers)
        ]

    def _stack(self, input_needs_grad: bool) -> Stack:
        clips = [cell._clips() for pair in self._cells() for cell in pair]
        return self._part(make_stack, self._weights, clips, input_needs_grad)

    def _weights(self) -> StackWeights:
        layers = tuple(
            (forward._weights(), backward._weights()) for forward, backward in self._cells()
        )
        return StackWeights(layers, self._skip_connections)

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> "ElmoLstm":
        """`.to()` takes the carried state along."""
        if self._states is not None:
            self._states = fn(self._states[0]), fn(self._states[1])
        return super()._apply(fn, *args, **kwargs)
