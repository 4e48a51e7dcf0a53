"""Other ways to run the LSTM stack on a GPU. Padding and sorting are done before the timing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_sequence, pad_sequence

from ..weights import StackWeights

Run = Callable[[], Any]
DTYPES = {"fp32": torch.float, "tf32": torch.float, "fp16": torch.half, "bf16": torch.bfloat16}


@contextmanager
def torch_precision(precision: str) -> Iterator[None]:
    """Let cuBLAS and cuDNN use tf32 only at that precision. This affects the whole process."""
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    before = matmul.allow_tf32, cudnn.allow_tf32
    matmul.allow_tf32 = cudnn.allow_tf32 = precision == "tf32"
    try:
        yield
    finally:
        matmul.allow_tf32, cudnn.allow_tf32 = before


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

        def replay() -> object:
            graph.replay()
            return self, x, out  # the graph does not keep its tensors alive

        return replay

    def _padded(self, sentences: list[Tensor]) -> Tensor:
        both = pad_sequence(sentences), pad_sequence([x.flip(0) for x in sentences])
        return torch.stack(both).to(self._dtype)

    def _run(self, x: Tensor) -> Tensor:
        for depth, (inputs, recurrent, bias, projection) in enumerate(self._layers):
            gates = torch.baddbmm(bias[:, None], x.flatten(1, 2), inputs).unflatten(1, x.shape[1:3])
            h, c, outputs = torch.zeros_like(x[:, 0]), x.new_zeros(()), []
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

    def __init__(self, stack: StackWeights, precision: str) -> None:
        like = stack.layers[0][0].input
        width, cells = len(like), like.shape[1] // 4
        # At bf16, some versions of torch quietly run a loop of their own in place of cuDNN.
        self._dtype = DTYPES["fp16" if precision == "bf16" else precision]
        place = {"device": like.device, "dtype": self._dtype}
        self._layers = [
            nn.LSTM(width, cells, proj_size=width, bidirectional=True, **place).eval()
            for _ in stack.layers
            if width < cells  # it has no other projection
        ]

    def ways(self) -> list[Callable[[list[Tensor]], Run]]:
        """Each prepares a batch: one pads it, and the other packs it."""
        joins = (pad_sequence, pack_sequence) if self._layers else ()
        return [partial(self._prepare, join) for join in joins]

    def _prepare(self, join: Callable[[Any], Any], sentences: list[Tensor]) -> Run:
        x = join(sorted((x.to(self._dtype) for x in sentences), key=len, reverse=True))
        return lambda: [layer(x) for layer in self._layers]
