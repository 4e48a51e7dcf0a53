"""AllenNLP's `LstmCellWithProjection`, on the LSTM kernel."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..arrays import sent
from ..backends import gradients
from ..engine.layers import Steps
from ..engine.schedule import pack_sentences
from ..pickled import add_old_names
from ..reference import State
from ..settings import Settings
from ..tensors import tensor
from ..weights import LstmWeights
from .fused_layer import FusedLayer, kernels_of
from .kernel_module import InnerLayer, linear
from .tracing import untraced


class LstmCellWithProjection(FusedLayer):
    """One LSTM layer in one direction, whose output is a projection of its cells.

    The positional arguments and the `state_dict` are AllenNLP's, and the keywords are `Elmo`'s.

    Args:
        hidden_size: the width of the output, after the projection.
        go_forward: whether to read each sentence from its first token, or from its last.
        recurrent_dropout_probability: drops the same outputs at every step, in training mode.
        memory_cell_clip_value: the limit on the size of each cell's state.
        state_projection_clip_value: the limit on the size of each output.
    """

    _title = "The LstmCellWithProjection"
    recurrent_dropout_probability = 0.0  # Older pickles lack this.

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        cell_size: int,
        go_forward: bool = True,
        recurrent_dropout_probability: float = 0.0,
        memory_cell_clip_value: float | None = None,
        state_projection_clip_value: float | None = None,
        *,
        precision: str = "fp32",
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self._settings = Settings(precision, backend)
        self.input_size, self.hidden_size, self.cell_size = input_size, hidden_size, cell_size
        self.go_forward = go_forward
        self.recurrent_dropout_probability = recurrent_dropout_probability
        self.memory_cell_clip_value = memory_cell_clip_value
        self.state_projection_clip_value = state_projection_clip_value
        self.input_linearity = nn.Linear(input_size, 4 * cell_size, bias=False)
        self.state_linearity = nn.Linear(hidden_size, 4 * cell_size)
        self.state_projection = nn.Linear(cell_size, hidden_size, bias=False)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Make each gate's weights orthogonal, and give only the forget gate a bias."""
        if self.input_linearity.weight.is_meta:
            return
        for layer in self.input_linearity, self.state_linearity:
            for gate in layer.weight.chunk(4):
                nn.init.orthogonal_(gate)
        self.state_linearity.bias.zero_().chunk(4)[1].fill_(1)

    def forward(
        self,
        inputs: Tensor,
        batch_lengths: Tensor | Sequence[int],
        initial_state: State | None = None,
    ) -> tuple[Tensor, State]:
        """Read a padded batch, (sentences, steps, input_size), whose sentences are in any order.

        Returns the outputs, (sentences, steps, hidden_size) with zeros for padding, and the final
        state. A state is h, (1, sentences, hidden_size), and c, (1, sentences, cell_size).
        """
        lengths = self._checked_lengths(inputs, batch_lengths)
        h, c = self._first_state(inputs, initial_state)
        run = self._call_layers if self._settings.backend == "reference" else self._run_kernels
        longest_first = sorted(lengths, reverse=True)
        if lengths == longest_first:
            outputs, h, c = run(inputs, lengths, h, c)
        else:
            order = torch.tensor(lengths, device="cpu").argsort(descending=True, stable=True)
            results = run(inputs[order], longest_first, h[order], c[order])
            outputs, h, c = (part[order.argsort()] for part in results)
        return outputs, (h[None], c[None])

    def _call_layers(
        self, inputs: Tensor, lengths: list[int], h: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs and the final h and c, for sentences that are sorted longest first."""
        mask = None
        if self._has_dropout():
            mask = nn.functional.dropout(torch.ones_like(h), self.recurrent_dropout_probability)
        cell_clip, proj_clip = self._clips()
        outputs = h.new_zeros(*inputs.shape[:2], h.shape[1])
        for t in range(inputs.shape[1])[:: 1 if self.go_forward else -1]:
            rows = sum(length > t for length in lengths)
            sums = self.input_linearity(inputs[:rows, t]) + self.state_linearity(h[:rows])
            i, f, g, o = sums.chunk(4, dim=1)
            c_t = (f.sigmoid() * c[:rows] + i.sigmoid() * g.tanh()).clamp(-cell_clip, cell_clip)
            h_t = self.state_projection(o.sigmoid() * c_t.tanh()).clamp(-proj_clip, proj_clip)
            h_t = h_t if mask is None else h_t * mask[:rows]
            h, c = torch.cat([h_t, h[rows:]]), torch.cat([c_t, c[rows:]])
            outputs[:rows, t] = h_t
        return outputs, h, c

    @partial(untraced, instead=_call_layers)
    def _run_kernels(
        self, inputs: Tensor, lengths: list[int], h: Tensor, c: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `_call_layers`. The kernels take the tokens in step order, with no padding."""
        plan = self._plan_for(inputs, h, c) if any(lengths) and inputs.is_floating_point() else None
        if plan is None:
            return self._call_layers(inputs, lengths, h, c)
        kernels, (rows, steps, _) = kernels_of(plan), inputs.shape
        counts = np.array(lengths, np.int64)
        batch_sizes, both_ways = pack_sentences(np.arange(rows) * steps + counts, counts)
        places = sent(both_ways[0 if self.go_forward else 1], inputs.device)
        x = inputs.flatten(0, 1).index_select(0, places).float()
        # The kernels update a state in place, and have an axis for the direction.
        h, c = (part[None].float().clone(memory_format=torch.contiguous_format) for part in (h, c))
        if plan.needs_grad:
            cells = (self._live_weights(plan, self._weights),)
            out, (h, c) = gradients.lstm(kernels, [x], None, batch_sizes, (h, c), cells)
        else:
            layer = self._packed(plan, self._weights, kernels.lstm, self._clips())
            work = [Steps(np.arange(len(x), dtype=np.int64), batch_sizes)]
            out = tensor(layer.from_inputs(x[None], work, None, *kernels.place((h, c))))
        outputs = out.new_zeros(rows * steps, out.shape[2]).index_copy_(0, places, out[0])
        dtype = inputs.dtype
        return outputs.unflatten(0, (rows, steps)).to(dtype), h[0].to(dtype), c[0].to(dtype)

    def _checked_lengths(self, inputs: Tensor, batch_lengths: Tensor | Sequence[int]) -> list[int]:
        """As in AllenNLP, a sentence that is longer than the batch's steps is read that far."""
        if inputs.dim() != 3 or inputs.shape[2] != self.input_size:
            raise ValueError(
                f"inputs must be (sentences, steps, {self.input_size}), not {tuple(inputs.shape)}."
            )
        given = batch_lengths.tolist() if isinstance(batch_lengths, Tensor) else batch_lengths
        lengths = [min(int(length), operator.index(inputs.shape[1])) for length in given]
        if len(lengths) != len(inputs) or any(length < 0 for length in lengths):
            raise ValueError(
                f"batch_lengths must have a length from 0 for each of the {len(inputs)} "
                f"sentences, not {lengths}."
            )
        return lengths

    def _first_state(self, inputs: Tensor, initial_state: State | None) -> State:
        """h and c, each (sentences, size)."""
        shapes = (len(inputs), self.hidden_size), (len(inputs), self.cell_size)
        if initial_state is None:
            return inputs.new_zeros(shapes[0]), inputs.new_zeros(shapes[1])
        h, c = (part.squeeze(0) if part.dim() == 3 else part for part in initial_state)
        if (h.shape, c.shape) != shapes:
            raise ValueError(
                f"initial_state must have the shapes {[(1, *shape) for shape in shapes]}, "
                f"not {[tuple(part.shape) for part in initial_state]}."
            )
        return h, c

    def _set_weights(self, cell: LstmWeights, requires_grad: bool) -> None:
        self.input_linearity = linear(cell.input, None, requires_grad)
        self.state_linearity = linear(cell.recurrent, cell.bias, requires_grad)
        self.state_projection = linear(cell.projection, None, requires_grad)

    def _weights(self) -> LstmWeights:
        return LstmWeights(
            self.input_linearity.weight.T,
            self.state_linearity.weight.T,
            self.state_linearity.bias,
            self.state_projection.weight.T,
            *self._clips(),
        )

    def _clips(self) -> tuple[float, float]:
        cell, projection = self.memory_cell_clip_value, self.state_projection_clip_value
        return float(cell or math.inf), float(projection or math.inf)

    def _has_dropout(self) -> bool:
        return self.training and self.recurrent_dropout_probability > 0

    def _inner_layers(self) -> Iterator[InnerLayer]:
        yield InnerLayer(self.input_linearity, nn.Linear, has_bias=False)
        yield InnerLayer(self.state_linearity, nn.Linear, has_bias=True)
        yield InnerLayer(self.state_projection, nn.Linear, has_bias=False)

    def _obstacle(self) -> str | None:
        if self._has_dropout():
            return "recurrent_dropout_probability asks for recurrent dropout"
        return super()._obstacle()


add_old_names(__name__)
