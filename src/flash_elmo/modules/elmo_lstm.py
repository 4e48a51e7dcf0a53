"""AllenNLP's `ElmoLstm`: the two stacks of LSTMs, and the state that they carry."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ..backends import Settings
from ..engine.core import make_stack
from ..engine.sentences import Sentences, lengths_of
from ..engine.stack import Stack
from ..engine.states import States
from ..reference import State
from ..weights import StackWeights, need_derivatives
from .kernel_module import KernelModule, Layers, must_call_layers
from .lstm_cell import CalledStack, LstmCell
from .tracing import untraced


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
            self.add_module(f"forward_layer_{i}", LstmCell(forward, True, requires_grad))
            self.add_module(f"backward_layer_{i}", LstmCell(backward, False, requires_grad))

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
        if must_call_layers(self):
            sizes = self.hidden_size, self.cell_size
            h, c = (inputs.new_zeros(self.num_layers, 1, 2 * size) for size in sizes)
            stack: Stack = CalledStack(self._cells(), self._skip_connections, (h, c))
        else:
            stack = self._stack(need_derivatives([vectors]))
        layers = self.run(stack, vectors, sentences)[1:]
        return torch.stack([sentences.padded(x, mask.shape[1]) for x in layers.to(self._dtype)])

    @property
    def carried(self) -> State | None:
        return self._states

    @carried.setter
    def carried(self, state: State | None) -> None:
        self._states = state

    def _inner_layers(self) -> Layers:
        for cell in chain(*self._cells()):
            yield cell, LstmCell, None
            yield cell.input_linearity, nn.Linear, False
            yield cell.state_linearity, nn.Linear, True
            yield cell.state_projection, nn.Linear, False

    def _cells(self) -> list[tuple[LstmCell, LstmCell]]:
        return [
            (getattr(self, f"forward_layer_{i}"), getattr(self, f"backward_layer_{i}"))
            for i in range(self.num_layers)
        ]

    def _stack(self, input_needs_grad: bool) -> Stack:
        clips = [cell._clips() for pair in self._cells() for cell in pair]
        return self._part(
            make_stack, self._weights, (clips, self._skip_connections), input_needs_grad
        )

    def _weights(self) -> StackWeights:
        layers = tuple(
            (forward._weights(), backward._weights()) for forward, backward in self._cells()
        )
        return StackWeights(layers, self._skip_connections)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for forward, backward in self._cells():  # older pickles' cells do not know their direction
            forward.go_forward, backward.go_forward = True, False

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> "ElmoLstm":
        """`.to()` takes the carried state along."""
        if self._states is not None:
            self._states = fn(self._states[0]), fn(self._states[1])
        return super()._apply(fn, *args, **kwargs)
