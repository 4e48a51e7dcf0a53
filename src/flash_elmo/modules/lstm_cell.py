"""AllenNLP's `LstmCellWithProjection`, and the stack that calls such cells in plain torch."""

import math

import torch
from torch import Tensor, nn

from ..backends.reference import ReferenceBackend
from ..engine.sentences import Sentences
from ..engine.stack import Stack
from ..reference import State
from ..weights import LstmWeights
from .kernel_module import linear
from .padding import mask_of, padded


class LstmCell(nn.Module):
    """One layer in one direction. Called by itself, it runs in plain torch."""

    recurrent_dropout_probability = 0.0  # older pickles have none

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        cell_size: int,
        go_forward: bool = True,
        recurrent_dropout_probability: float = 0.0,
        memory_cell_clip_value: float | None = None,
        state_projection_clip_value: float | None = None,
    ) -> None:
        super().__init__()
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
        """Each gate's weights are orthogonal, and only the forget gate has a bias."""
        if self.input_linearity.weight.is_meta:
            return
        for layer in self.input_linearity, self.state_linearity:
            for gate in layer.weight.chunk(4):
                nn.init.orthogonal_(gate)
        self.state_linearity.bias.zero_().chunk(4)[1].fill_(1)

    def forward(
        self, inputs: Tensor, batch_lengths: Tensor | list[int], initial_state: State | None = None
    ) -> tuple[Tensor, State]:
        """`inputs` is (sentences, steps, width), longest first. A state is (1, sentences, size)."""
        if initial_state is None:
            h, c = (inputs.new_zeros(len(inputs), n) for n in (self.hidden_size, self.cell_size))
        else:
            h, c = (part.squeeze(0) for part in initial_state)
        kept = None  # the same outputs are dropped at every step
        if self._drops():
            kept = nn.functional.dropout(torch.ones_like(h), self.recurrent_dropout_probability)
        cell_clip, proj_clip = self._clips()
        outputs = h.new_zeros(*inputs.shape[:2], h.shape[1])
        for t in range(inputs.shape[1])[:: 1 if self.go_forward else -1]:
            rows = int((torch.as_tensor(batch_lengths) > t).sum())
            sums = self.input_linearity(inputs[:rows, t]) + self.state_linearity(h[:rows])
            i, f, g, o = sums.chunk(4, dim=1)
            c_t = (f.sigmoid() * c[:rows] + i.sigmoid() * g.tanh()).clamp(-cell_clip, cell_clip)
            h_t = self.state_projection(o.sigmoid() * c_t.tanh()).clamp(-proj_clip, proj_clip)
            h_t = h_t if kept is None else h_t * kept[:rows]
            h, c = torch.cat([h_t, h[rows:]]), torch.cat([c_t, c[rows:]])
            outputs[:rows, t] = h_t
        return outputs, (h[None], c[None])

    def _take(self, cell: LstmWeights, requires_grad: bool) -> None:
        self.input_linearity = linear(cell.input, None, requires_grad)
        self.state_linearity = linear(cell.recurrent, cell.bias, requires_grad)
        self.state_projection = linear(cell.projection, None, requires_grad)

    def _drops(self) -> bool:
        return self.training and self.recurrent_dropout_probability > 0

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


class CalledStack(Stack):
    """Calls each cell as AllenNLP does, so that hooks and replaced layers meet the same tensors."""

    def __init__(self, cells: list[tuple[LstmCell, LstmCell]], skips: bool, zero: State) -> None:
        super().__init__(zero, ReferenceBackend(zero[0].device))
        self._cells, self._skips = cells, skips

    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        lengths, order = torch.from_numpy(sentences.lengths).sort(descending=True)
        steps, back = max(lengths.tolist(), default=0), order.argsort()
        x = padded(sentences, vectors[torch.from_numpy(sentences.tokens)], steps)[order]
        start = [part.to(x).expand(-1, len(order), -1)[:, order].chunk(2, dim=2) for part in state]
        below, layers, finals = [x, x], [torch.cat([x, x], dim=2)], []
        for depth, cells in enumerate(self._cells):
            ends = []
            for d, cell in enumerate(cells):
                y, end = cell(below[d], lengths, tuple(part[d][depth, None] for part in start))
                below[d] = y + below[d] if depth and self._skips else y
                ends.append(end)
            layers.append(torch.cat(below, dim=2))
            finals.append([torch.cat(both, dim=2) for both in zip(*ends, strict=True)])
        if layers[0].shape != layers[-1].shape:  # only a bare ElmoLstm, which leaves it out
            layers[0] = torch.zeros_like(layers[-1])
        h, c = (torch.cat(parts)[:, back] for parts in zip(*finals, strict=True))
        return torch.stack(layers)[:, back][:, mask_of(sentences, steps, x.device)], (h, c)
