"""Launches the Triton kernels for training."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from ...kernels import char_conv_backward, frames, highway_backward, tiles  # type: ignore[import-not-found]
from ...weights import CharConvWeights, HighwayWeights, LstmWeights, clips_of
from ..backward import TrainingBackend
from ..gradients import LstmGradients, Saved
from .cuda import Gpu, Kernel
from .forward import TritonForward, to_tf32
from .layers import filter_table
from .padding import padded, padded_in_place, side_by_side, trimmed
from .time_loop import TimeLoop


class TritonBackend(TritonForward, TrainingBackend):
    def __init__(self, gpu: Gpu, precision: str, chosen: tiles.Tiles) -> None:
        super().__init__(gpu, precision, chosen)
        # Gradients need float32's range, which fp16 lacks and tf32 has.
        backward_precision = "fp32" if precision == "fp32" else "tf32"
        self._backward_loop = TimeLoop(gpu, backward_precision, chosen, backward=True)

    def char_conv_saving(self, ids: Tensor, conv: CharConvWeights) -> tuple[Tensor, Saved]:
        layer = self.for_one_call().char_conv(conv)
        saved = self.empty(len(ids), layer.padded_channels).view(torch.int32)
        return layer(ids, saved), [saved]

    def char_conv_backward(
        self, ids: Tensor, conv: CharConvWeights, out: Tensor, saved: Saved, grad: Tensor
    ) -> list[Tensor]:
        tile = self.tiles["char_conv_backward"]
        embedding, weight, bias, spans = filter_table(conv, tile.DEPTH)
        (depth, channels), size, ids = weight.shape, embedding.shape[1], self.gpu.upload(ids)
        by_word = padded(out), saved[0], padded(grad)
        sizes = *ids.shape, size, channels, int(conv.activation == "tanh")
        grad_weight, grad_bias = self.empty(*weight.shape), self.empty(*bias.shape)
        grad_embedded = self.empty(*ids.shape, size)
        self._launch_grid(
            char_conv_backward.filter_gradients,
            tile,
            (channels // tile.COLUMNS, depth // tile.DEPTH),
            *(ids, embedding, *by_word, grad_weight, grad_bias, *sizes),
        )
        self._launch_grid(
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

    def highway_saving(self, x: Tensor, layer: HighwayWeights) -> tuple[Tensor, Saved]:
        packed = self.for_one_call().highway(layer)
        saved = self.empty(len(x), packed.saved_width)
        return packed(x, saved), [saved]

    def highway_backward(self, x: Tensor, saved: Saved, grad: Tensor) -> tuple[Tensor, Tensor]:
        tile, inputs = self.tiles["highway_backward"], padded(x)
        sums, direct = self.empty(*saved[0].shape), self.empty(*inputs.shape)
        self._launch_grid(
            highway_backward.highway_backward,
            tile,
            (inputs.shape[1] // tile.COLUMNS, -(-len(x) // tile.ROWS)),
            *(inputs, saved[0], padded(grad), sums, direct, *inputs.shape),
        )
        return _parts_trimmed(sums, 2, x.shape[1]), trimmed(direct, x.shape[1])

    def allocate_saved(self, tokens: int, cells: int) -> Tensor:
        return self.empty(2, tokens, 5 * (cells + -cells % tiles.PADDING))

    def lstm_backward(
        self,
        sizes: Tensor,
        cells: tuple[LstmWeights, ...],
        out: Tensor,
        saved: Saved,
        grad: Tensor,
        grad_h: Tensor,
        grad_c: Tensor,
    ) -> LstmGradients:
        recurrent = [self._transposed(cell.recurrent.chunk(4, dim=1)) for cell in cells]
        projection = [self._transposed([cell.projection]) for cell in cells]
        width, count = projection[0].shape
        gates, projected, unprojected = (
            self.empty(*out.shape[:2], size) for size in (4 * count, width, count)
        )
        with padded_in_place(grad_h) as padded_h, padded_in_place(grad_c) as padded_c:
            tensors = {
                frames.RECURRENT.value: recurrent,
                frames.PROJECTION.value: projection,
                frames.H.value: list(padded_h),
                frames.C.value: list(padded_c),
                frames.SHARES.value: self.partial_sums(self._backward_loop, padded_h),
                frames.OUT.value: list(padded(out)),
                frames.SAVED.value: list(saved[0])[: len(cells)],
                frames.GRAD.value: list(padded(grad)),
                frames.GRAD_PROJECTED.value: list(projected),
                frames.GRAD_GATES.value: list(gates),
                frames.UNPROJECTED.value: list(unprojected),
            }
            self._backward_loop.run(tensors, clips_of(cells), sizes.numpy(), width, count)
        count, width = cells[0].projection.shape
        return LstmGradients(
            _parts_trimmed(gates, 4, count), trimmed(projected, width), trimmed(unprojected, count)
        )

    def for_one_call(self) -> "TritonBackend":
        """The same kernels, with packing that does not wait for the GPU."""
        same = copy.copy(self)
        same._packs_to_keep = False  # noqa: SLF001
        return same

    def _transposed(self, matrices: Sequence[Tensor]) -> Tensor:
        matrix = side_by_side(matrices).T.contiguous()
        return matrix if self.precision == "fp32" else to_tf32(matrix)

    def _launch_grid(
        self, kernel: Kernel, tile: tiles.Tile, grid: tuple[int, int], *arguments: object
    ) -> None:
        self.gpu.launch(kernel, grid, *arguments, **tile.constants())


def _parts_trimmed(x: Tensor, parts: int, width: int) -> Tensor:
    """Drop the padding of each of the equal parts that stand side by side in `x`."""
    return trimmed(x.unflatten(-1, (parts, -1)), width).flatten(-2)
