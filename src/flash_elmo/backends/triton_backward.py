"""Launches the Triton kernels for training."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..kernels import (  # type: ignore[import-not-found]
    char_conv_backward,
    frames,
    highway_backward,
    lstm_step_backward,
    tiles,
)
from ..weights import CharConvWeights, HighwayWeights, LstmWeights, clips_of
from .backward import BackwardKernels, Kept, LstmGradients
from .padding import padded, padded_in_place, side_by_side, trimmed
from .time_loop import TimeLoop
from .triton import TritonBackend, filter_table, to_tf32


class TritonBackward(BackwardKernels):
    def __init__(self, backend: TritonBackend) -> None:
        self._backend, self._gpu = backend, backend.gpu
        self._precision = "fp32" if backend.precision == "fp32" else "tf32"
        steps = lstm_step_backward.lstm_cells_backward, lstm_step_backward.lstm_recurrent_backward
        step_tiles = tiles.LSTM_BACKWARD[self._precision]
        self._time_loop = TimeLoop(self._gpu, self._precision, steps, step_tiles, reverse=True)

    def char_conv_keeping(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Kept]:
        packed = self._backend.pack_char_conv(conv)
        kept = self._backend.empty(len(ids), packed[1].shape[1]).view(torch.int32)
        return self._backend.char_conv(ids, packed, *conv.sizes(), conv.activation, kept), [kept]

    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, kept: Kept, grad: Tensor
    ) -> list[Tensor]:
        tile, empty = tiles.CHAR_CONV_BACKWARD, self._backend.empty
        embedding, weight, bias, spans = filter_table(conv, tile.DEPTH)
        (depth, channels), size, ids = weight.shape, embedding.shape[1], self._gpu.upload(ids)
        by_word = padded(out), kept[0], padded(grad)
        sizes = *ids.shape, size, channels, int(conv.activation == "tanh")
        grad_weight, grad_bias = empty(*weight.shape), empty(*bias.shape)
        grad_embedded = empty(*ids.shape, size)
        self._launch(
            char_conv_backward.filter_gradients,
            tile,
            (channels // tile.COLUMNS, depth // tile.DEPTH),
            *(ids, embedding, *by_word, grad_weight, grad_bias, *sizes),
        )
        self._launch(
            char_conv_backward.character_gradients,
            tile,
            (ids.shape[1] * size // tile.DEPTH, -(-len(ids) // tile.ROWS)),
            *(weight, spans, *by_word, grad_embedded, *sizes),
        )
        used, first = conv.embedding.shape[1], 0
        by_character = grad_embedded.flatten(0, 1)[:, :used]
        found = [torch.zeros_like(conv.embedding).index_add_(0, ids.flatten(), by_character)]
        for span, count in zip(*conv.sizes(), strict=True):
            own = slice(first, first + count)
            found += [grad_weight.unflatten(0, (-1, size))[:span, :used, own], grad_bias[own]]
            first += count
        return found

    def highway_keeping(self, x: Tensor, layer: HighwayWeights) -> tuple[Tensor, Kept]:
        packed = self._backend.pack_highway(layer)
        kept = self._backend.empty(len(x), packed[0].shape[1])
        return self._backend.highway(x, packed, kept), [kept]

    def highway_backward(self, x: Tensor, kept: Kept, grad: Tensor) -> tuple[Tensor, Tensor]:
        tile, inputs = tiles.HIGHWAY_BACKWARD, padded(x)
        sums, direct = self._backend.empty(*kept[0].shape), self._backend.empty(*inputs.shape)
        self._launch(
            highway_backward.highway_backward,
            tile,
            (inputs.shape[1] // tile.COLUMNS, -(-len(x) // tile.ROWS)),
            *(inputs, kept[0], padded(grad), sums, direct, *inputs.shape),
        )
        return _parts_trimmed(sums, 2, x.shape[1]), trimmed(direct, x.shape[1])

    def lstm_keeping(
        self,
        inputs: list[Tensor],
        index: Tensor,
        sizes: Tensor,
        h: Tensor,
        c: Tensor,
        cells: tuple[LstmWeights, LstmWeights],
    ) -> tuple[Tensor, Kept]:
        backend = self._backend
        gates = [backend.input_product(*pair) for pair in zip(inputs, cells, strict=True)]
        packed = backend.pack_lstm(*cells)
        kept = backend.empty(2, index.shape[1], 5 * len(packed[2]))
        return backend.lstm(gates, index, sizes, None, h, c, packed, clips_of(cells), kept), [kept]

    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, LstmWeights],
        out: Tensor,
        kept: Kept,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        recurrent = [self._transposed(cell.recurrent.chunk(4, dim=1)) for cell in cells]
        projection = [self._transposed([cell.projection]) for cell in cells]
        width, count = projection[0].shape
        gates, projected, unprojected = (
            self._backend.empty(*out.shape[:2], size) for size in (4 * count, width, count)
        )
        with padded_in_place(grad_h) as state, padded_in_place(grad_c) as memory:
            tensors = {
                frames.RECURRENT.value: recurrent,
                frames.PROJECTION.value: projection,
                frames.H.value: list(state),
                frames.C.value: list(memory),
                frames.OUT.value: list(padded(out)),
                frames.KEPT.value: list(kept[0]),
                frames.GRAD.value: list(padded(grad)),
                frames.GRAD_PROJECTED.value: list(projected),
                frames.GRAD_GATES.value: list(gates),
                frames.UNPROJECTED.value: list(unprojected),
            }
            self._time_loop.run(tensors, clips_of(cells), sizes.numpy(), width, count)
        count, width = cells[0].projection.shape
        return LstmGradients(
            _parts_trimmed(gates, 4, count), trimmed(projected, width), trimmed(unprojected, count)
        )

    def _transposed(self, matrices: Sequence[Tensor]) -> Tensor:
        matrix = side_by_side(matrices).T.contiguous()
        return to_tf32(matrix) if self._precision == "tf32" else matrix

    def _launch(self, kernel: Any, tile: Any, grid: tuple[int, int], *arguments: Any) -> None:
        self._gpu.launch(kernel, grid, *arguments, **tile._asdict())


def _parts_trimmed(x: Tensor, parts: int, width: int) -> Tensor:
    return trimmed(x.unflatten(-1, (parts, -1)), width).flatten(-2)
