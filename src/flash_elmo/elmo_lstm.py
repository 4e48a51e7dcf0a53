"""AllenNLP's `ElmoLstm`: the two stacks of LSTMs, and the state that they carry."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .backends import Settings
from .engine import make_stack
from .engine.sentences import Sentences, lengths_of
from .engine.stack import Stack
from .kernel_module import KernelModule, linear
from .reference import State
from .tracing import untraced
from .weights import LstmWeights, StackWeights


class _LstmCell(nn.Module):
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


class _ElmoLstm(KernelModule):
    _skip_connections = True

    def __init__(
        self, weights: StackWeights, requires_grad: bool, stateful: bool, settings: Settings
    ) -> None:
        super().__init__()
        self._settings = settings
        self._skip_connections = weights.skip_connections
        self._states: State | None = None
        self.stateful = stateful
        self.requires_grad = requires_grad
        self.num_layers = len(weights.layers)
        self.cell_size, self.hidden_size = weights.layers[0][0].projection.shape
        self.input_size = self.hidden_size
        for i, (forward, backward) in enumerate(weights.layers):
            self.add_module(f"forward_layer_{i}", _LstmCell(forward, requires_grad))
            self.add_module(f"backward_layer_{i}", _LstmCell(backward, requires_grad))

    @untraced
    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """(layers, sentences, steps, 2 * width), from word vectors (sentences, steps, width)."""
        if mask.dim() != 2 or inputs.shape != (*mask.shape, self.input_size):
            raise ValueError(
                f"inputs must be (sentences, steps, {self.input_size}) and mask "
                f"(sentences, steps), not {tuple(inputs.shape)} and {tuple(mask.shape)}."
            )
        vectors = inputs[mask.bool()]
        lengths = lengths_of(mask.bool().numpy(force=True), "mask")
        sentences = Sentences(np.arange(len(vectors)), lengths)
        layers = self._layers_of(vectors, sentences)[1:]
        return torch.stack([sentences.padded(layer, mask.shape[1]) for layer in layers])

    def reset_states(self, mask: Tensor | None = None) -> None:
        """Forget the carried state: all of it, or that of the rows where `mask` is true."""
        if mask is None or self._states is None:
            self._states = None
            return
        h, c = self._states
        if mask.numel() != h.shape[1]:
            raise ValueError(f"mask has {mask.numel()} rows, but the state has {h.shape[1]}.")
        forget = mask.to(h.device, torch.bool).reshape(1, -1, 1)
        self._states = h.masked_fill(forget, 0), c.masked_fill(forget, 0)

    def _layers_of(self, vectors: Tensor, sentences: Sentences) -> Tensor:
        """Run exactly these tokens. The result has the word vectors as its first layer."""
        stack = self._stack(vectors)
        if self.stateful:
            self._check_states()
            layers, self._states = stack.run_carried(vectors, sentences, self._states, stack.zero)
        else:
            layers, _ = stack.run(vectors, sentences, stack.zero, keep_state=False)
        return layers.to(self._dtype)

    def _layers_without_marks(self, vectors: Tensor, sentences: Sentences) -> Tensor:
        """Run the sentences between marks, and return the layers of their own tokens."""
        if self.stateful:
            return sentences.unmarked(self._layers_of(vectors, sentences.marked()))
        stack = self._stack(vectors)
        return stack.run_fresh(vectors, sentences, stack.zero).to(self._dtype)

    def _check_states(self) -> None:
        if self._states is None:
            return
        found = [tuple(part.shape) for part in self._states]
        rows = found[0][1] if found and len(found[0]) == 3 else 1
        wanted = [(self.num_layers, rows, 2 * n) for n in (self.hidden_size, self.cell_size)]
        if found != wanted:
            raise ValueError(f"_states must have the shapes {wanted}, not {found}.")

    @property
    def _dtype(self) -> torch.dtype:
        return self._cells()[0][0].state_projection.weight.dtype

    def _cells(self) -> list[tuple[_LstmCell, _LstmCell]]:
        return [
            (getattr(self, f"forward_layer_{i}"), getattr(self, f"backward_layer_{i}"))
            for i in range(self.num_layers)
        ]

    def _stack(self, vectors: Tensor) -> Stack:
        clips = [cell._clips() for pair in self._cells() for cell in pair]
        return self._engine(make_stack, self._weights, clips, vectors.requires_grad)

    def _weights(self) -> StackWeights:
        layers = tuple(
            (forward._weights(), backward._weights()) for forward, backward in self._cells()
        )
        return StackWeights(layers, self._skip_connections)

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> "_ElmoLstm":
        """`.to()` takes the carried state along."""
        if self._states is not None:
            self._states = fn(self._states[0]), fn(self._states[1])
        return super()._apply(fn, *args, **kwargs)
