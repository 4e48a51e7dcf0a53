"""The LSTM layers in plain torch, for an `ElmoLstm` that the kernels cannot follow."""

import torch
from torch import Tensor

from ..backends.reference import ReferenceBackend
from ..engine.sentences import Sentences
from ..engine.stack import Stack
from ..reference import State
from .fused_layer import plain_torch
from .lstm_cell import LstmCellWithProjection
from .padding import mask_of, padded

CellPair = tuple[LstmCellWithProjection, LstmCellWithProjection]  # forward, then backward


class CalledStack(Stack):
    """Calls each cell as AllenNLP does, so that hooks and replaced layers meet the same tensors."""

    def __init__(self, cells: list[CellPair], skip_connections: bool, zero: State) -> None:
        super().__init__(zero, ReferenceBackend(zero[0].device))
        self._cells, self._skip_connections = cells, skip_connections

    @plain_torch()
    def run(
        self, vectors: Tensor, sentences: Sentences, state: State, keep_state: bool = True
    ) -> tuple[Tensor, State]:
        lengths, order = torch.from_numpy(sentences.lengths).sort(descending=True)
        steps, unsorted = max(lengths.tolist(), default=0), order.argsort()
        x = padded(sentences, vectors[torch.from_numpy(sentences.tokens)], steps)[order]
        first_h, first_c = (
            part.to(x).expand(-1, len(order), -1)[:, order].chunk(2, dim=2) for part in state
        )
        below, layers, final_states = [x, x], [torch.cat([x, x], dim=2)], []
        for depth, cells in enumerate(self._cells):
            by_direction = []
            for d, cell in enumerate(cells):
                first_state = first_h[d][depth, None], first_c[d][depth, None]
                y, final_state = cell(below[d], lengths, first_state)
                below[d] = y + below[d] if depth and self._skip_connections else y
                by_direction.append(final_state)
            layers.append(torch.cat(below, dim=2))
            final_states.append([torch.cat(x, dim=2) for x in zip(*by_direction, strict=True)])
        # A bare ElmoLstm's inputs may have another width. It does not return this first layer.
        if layers[0].shape != layers[-1].shape:
            layers[0] = torch.zeros_like(layers[-1])
        h, c = (torch.cat(parts)[:, unsorted] for parts in zip(*final_states, strict=True))
        return torch.stack(layers)[:, unsorted][:, mask_of(sentences, steps, x.device)], (h, c)
