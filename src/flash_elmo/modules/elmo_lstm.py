"""AllenNLP's `ElmoLstm`: the two stacks of LSTMs, and the state that they carry."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ..checkpoints.assumed import assumed_options
from ..checkpoints.folders import open_hdf5
from ..checkpoints.reader import Checkpoint, PathLike, local_file
from ..checkpoints.urls import without_secrets
from ..engine.sentences import Sentences
from ..engine.stack import Stack
from ..engine.states import States
from ..reference import State
from ..settings import Settings
from ..tensors import need_derivatives, tensor
from ..weights import StackWeights
from .called_stack import CalledStack, CellPair
from .kernel_module import InnerLayer, KernelModule, must_call_layers
from .lstm_cell import LstmCellWithProjection
from .padding import lengths_of, padded
from .tracing import untraced


class ElmoLstm(KernelModule, States):
    """This is also its engine's `States`, so that the carried state is AllenNLP's `_states`."""

    _skip_connections = True

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        cell_size: int,
        num_layers: int,
        requires_grad: bool = False,
        recurrent_dropout_probability: float = 0.0,
        memory_cell_clip_value: float | None = None,
        state_projection_clip_value: float | None = None,
        *,
        backend: str = "auto",
    ) -> None:
        """As in AllenNLP, new weights are trainable, and `requires_grad` is for loaded ones."""
        super().__init__()
        self._settings = Settings(backend=backend)
        self.stateful, self.carried = True, None
        self.input_size, self.hidden_size, self.cell_size = input_size, hidden_size, cell_size
        self.num_layers, self.requires_grad = num_layers, requires_grad
        for i in range(num_layers):
            for direction in "forward", "backward":
                cell = LstmCellWithProjection(
                    hidden_size if i else input_size,
                    hidden_size,
                    cell_size,
                    direction == "forward",
                    recurrent_dropout_probability,
                    memory_cell_clip_value,
                    state_projection_clip_value,
                    backend=backend,
                )
                self.add_module(f"{direction}_layer_{i}", cell)
        self._list_cells()

    @classmethod
    def _from_weights(
        cls, weights: StackWeights, requires_grad: bool, stateful: bool, settings: Settings
    ) -> "ElmoLstm":
        first = weights.layers[0][0]
        (cells, width), clips = first.projection.shape, (first.cell_clip, first.proj_clip)
        with torch.device("meta"):  # Random weights would take long to make, and be thrown away.
            lstm = cls(width, width, cells, len(weights.layers), requires_grad, 0.0, *clips)
        lstm._settings, lstm.stateful = settings, stateful
        lstm._skip_connections = weights.skip_connections
        for cell, cell_weights in zip(chain(*lstm._cells()), chain(*weights.layers), strict=True):
            cell._settings = settings
            cell._set_weights(cell_weights, requires_grad)
        return lstm

    def load_weights(self, weight_file: PathLike) -> None:
        """Take the LSTMs' weights from a published weight file. The clips stay as they are."""
        with local_file(weight_file, "weight_file") as file, open_hdf5(file) as datasets:
            options = assumed_options(datasets, str(file))
            weights = Checkpoint(options, datasets, "ELMo", str(file)).stack()
        loaded = self._from_weights(weights, False, False, self._settings)
        if (theirs := loaded._sizes()) != self._sizes():
            raise ValueError(
                f"{without_secrets(weight_file)} has an input_size, hidden_size, cell_size and "
                f"num_layers of {theirs}, but this ElmoLstm has {self._sizes()}."
            )
        self.load_state_dict(loaded.state_dict())
        self.requires_grad_(self.requires_grad)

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
        layers = tensor(self.run(stack, vectors, sentences, stack.zero))[1:]
        layers = layers.to(self._output_dtype())
        return torch.stack([padded(sentences, layer, mask.shape[1]) for layer in layers])

    @property
    def carried(self) -> State | None:
        return self._states

    @carried.setter
    def carried(self, state: State | None) -> None:
        self._states = state and (tensor(state[0]), tensor(state[1]))

    def reset_states(self, mask: Tensor | None = None) -> None:
        """Forget the carried state: all of it, or that of the rows where `mask` is true."""
        if mask is None or self.carried is None:
            self.carried = None
            return
        h, c = self.carried
        if mask.numel() != h.shape[1]:
            raise ValueError(f"mask has {mask.numel()} rows, but the state has {h.shape[1]}.")
        rows = mask.to(h.device, torch.bool).reshape(1, -1, 1)
        self.carried = h.masked_fill(rows, 0), c.masked_fill(rows, 0)

    def _stack(self, input_needs_grad: bool) -> Stack:
        """The engine's stack of LSTM layers, for the weights as they are now."""
        plan = self._plan(input_needs_grad)
        if plan.reuses_packing:
            pack = partial(plan.backend.stack, cache_mb=self._settings.cache_mb)
            clips = [cell._clips() for cell in chain(*self._cells())]
            return self._packed(plan, self._weights, pack, (clips, self._skip_connections))
        weights = self._live_weights(plan, self._weights)
        return plan.backend.stack(weights, needs_grad=plan.needs_grad)

    def _weights(self) -> StackWeights:
        layers = tuple(
            (forward._weights(), backward._weights()) for forward, backward in self._cells()
        )
        return StackWeights(layers, self._skip_connections)

    def _inner_layers(self) -> Iterator[InnerLayer]:
        return (InnerLayer(cell, LstmCellWithProjection) for cell in chain(*self._cells()))

    def _obstacle(self) -> str | None:
        if self.input_size != self.hidden_size:
            return "input_size differs from its hidden_size"
        return super()._obstacle()

    def _sizes(self) -> tuple[int, ...]:
        return self.input_size, self.hidden_size, self.cell_size, self.num_layers

    def _cells(self) -> list[CellPair]:
        return [
            (getattr(self, f"forward_layer_{i}"), getattr(self, f"backward_layer_{i}"))
            for i in range(self.num_layers)
        ]

    def _list_cells(self) -> None:
        """AllenNLP also keeps the cells in these two lists."""
        self.forward_layers = [forward for forward, _ in self._cells()]
        self.backward_layers = [backward for _, backward in self._cells()]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In older pickles, a cell knows neither its sizes nor its direction."""
        super().__setstate__(state)
        self._list_cells()
        sizes = dict.fromkeys(["input_size", "hidden_size"], self.hidden_size)
        for pair in self._cells():
            for cell, go_forward in zip(pair, (True, False), strict=True):
                known = {"cell_size": self.cell_size, "go_forward": go_forward, **vars(cell)}
                vars(cell).update(sizes | known)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "ElmoLstm":
        """Make `.to()` and its like take the carried state along."""
        if self._states is not None:
            self._states = fn(self._states[0]), fn(self._states[1])
        return super()._apply(fn, recurse)
