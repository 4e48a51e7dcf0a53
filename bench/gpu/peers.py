"""Other ways to run the LSTM stack on a GPU. Padding and sorting are done before the timing."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

from flash_elmo.weights import StackWeights

Run = Callable[[], object]


class PlainTorch:
    """The exact equations over a padded batch, with both directions in each product."""

    def __init__(self, stack: StackWeights, dtype: torch.dtype) -> None:
        self._dtype, self._skips = dtype, stack.skip_connections
        self._layers = [
            [torch.stack(pair).to(dtype) for pair in zip(forward[:4], backward[:4], strict=True)]
            for forward, backward in stack.layers
        ]
        self._cell_clip, self._proj_clip = stack.layers[0][0][4:6]

    def top_layer(self, sentences: list[Tensor]) -> Tensor:
        """(tokens, 2 * width), to check this peer against."""
        forward, backward = self._run(self._padded(sentences))
        rows = [
            torch.cat([forward[: len(x), i], backward[: len(x), i].flip(0)], dim=1)
            for i, x in enumerate(sentences)
        ]
        return torch.cat(rows)

    def prepare(self, sentences: list[Tensor]) -> Run:
        """A graph for this very batch, which is the best that graphs can do for it."""
        x = self._padded(sentences)
        if not x.is_cuda:
            return lambda: self._run(x)
        self._run(x)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = self._run(x)
        return lambda: (graph.replay(), self, x, out)  # the graph does not keep its tensors alive

    def _padded(self, sentences: list[Tensor]) -> Tensor:
        both = pad_sequence(sentences), pad_sequence([x.flip(0) for x in sentences])
        return torch.stack(both).to(self._dtype)

    def _run(self, x: Tensor) -> Tensor:
        for depth, (inputs, recurrent, bias, projection) in enumerate(self._layers):
            gates = torch.baddbmm(bias[:, None], x.flatten(1, 2), inputs).unflatten(1, x.shape[1:3])
            h, c, outputs = torch.zeros_like(x[:, 0]), 0, []
            for step in gates.unbind(1):
                i, f, g, o = torch.baddbmm(step, h, recurrent).chunk(4, dim=2)
                c = (f.sigmoid() * c + i.sigmoid() * g.tanh()).clamp(
                    -self._cell_clip, self._cell_clip
                )
                h = ((o.sigmoid() * c.tanh()) @ projection).clamp(-self._proj_clip, self._proj_clip)
                outputs.append(h)
            y = torch.stack(outputs, dim=1)
            x = x + y if depth and self._skips else y
        return x


class Cudnn:
    """Inexact: the same amount of arithmetic, on weights of its own and with neither clip."""

    def __init__(self, stack: StackWeights, dtype: torch.dtype, packed: bool) -> None:
        like = stack.layers[0][0].projection
        cells, width = like.shape
        self._dtype, self._packed = dtype, packed
        self._layers = [
            nn.LSTM(width, cells, proj_size=width, bidirectional=True).to(like.device, dtype).eval()
            for _ in stack.layers
        ]

    def prepare(self, sentences: list[Tensor]) -> Run:
        rows = sorted((x.to(self._dtype) for x in sentences), key=len, reverse=True)
        x = pack_sequence(rows) if self._packed else pad_sequence(rows)
        return lambda: [layer(x) for layer in self._layers]
