"""Another library's kernels under our engine, so that a peer has every saving that we have.

That is each distinct word once, the word cache, no padding, batches sorted by length, the hoisted
input product, shared steps and the constant first step. What is left to differ is the kernels.
"""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from flash_elmo.arrays import Array
from flash_elmo.backends.base import Packed, PackedLinear, PackedLstm, Steps
from flash_elmo.backends.on_tensors import TensorBackend
from flash_elmo.weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

Kernel = Callable[..., Tensor]
Step = Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]  # input product, h, c to h, c


class LibraryBackend(TensorBackend):
    device = torch.device("cpu")
    max_words = 1024
    max_rows = 256
    max_tokens = 1056
    caches_words = True

    def __init__(self, name: str, precision: str) -> None:
        self.name, self.precision = f"{name}/{id(self)}", precision
        self._scratch = self.empty(0)

    @abstractmethod
    def make_char_conv(self, conv: CharConvWeights) -> Kernel: ...

    @abstractmethod
    def make_highway(self, layer: HighwayWeights) -> Kernel: ...

    @abstractmethod
    def make_linear(self, layer: LinearWeights) -> Callable[[Tensor, Tensor], object]:
        """A function that writes the product of its first argument into its second."""

    @abstractmethod
    def make_step(self, cell: LstmWeights) -> Step: ...

    def scratch(self, *shape: int) -> Tensor:
        """Touching fresh pages costs as much as a small product."""
        if math.prod(shape) > len(self._scratch):
            with torch.inference_mode(False):
                self._scratch = self.empty(2 * math.prod(shape))
        return self._scratch[: math.prod(shape)].view(shape)

    def pack_char_conv(self, conv: CharConvWeights) -> Packed:
        return self.make_char_conv(conv), *conv.sizes()

    def char_conv(self, ids: Array, packed: Packed) -> Tensor:
        """Words of similar length go together, cut off after their first window of padding."""
        kernel, spans, counts = packed
        ids = torch.from_numpy(ids)
        lengths, order = (ids != ids[:, -1:]).sum(dim=1).sort()
        out = self.empty(len(ids), sum(counts))
        for sizes, words in zip(lengths.split(64), order.split(64), strict=True):
            padded = (ids[words, -1] == ids[words, -2]).all()
            width = int(sizes[-1]) + max(spans) if padded else None
            out[words] = kernel(ids[words, :width])
        return out

    def pack_highway(self, layer: HighwayWeights) -> Packed:
        return self.make_highway(layer)

    def highway(self, x: Tensor, packed: Packed) -> Tensor:
        return packed(x)

    def pack_linear(self, layer: LinearWeights) -> Packed:
        return PackedLinear(self.make_linear(layer), len(layer.bias))

    def linear(self, x: Tensor, packed: Packed, out: Tensor, rows: np.ndarray | None) -> None:
        if not len(x):  # ONNX Runtime refuses an empty output
            return
        if rows is None:
            packed.weights(x, out[: len(x)])
        else:
            product = self.empty(len(x), out.shape[1])
            packed.weights(x, product)
            out.index_copy_(0, torch.from_numpy(rows), product)

    def pack_lstm(self, *cells: LstmWeights, of_words: bool = False) -> Packed:
        inputs = [self.pack_linear(LinearWeights(cell.input, cell.bias)) for cell in cells]
        return PackedLstm(inputs, [self.make_step(cell) for cell in cells])

    def lstm(
        self,
        gates: list[Tensor],
        steps: list[Steps],
        residual: Tensor | None,
        h: Tensor,
        c: Tensor,
        packed: Packed,
    ) -> Tensor:
        out = self.empty(2, max(len(own.index) for own in steps), h.shape[2])
        for d, (index, sizes, slots) in enumerate(steps):  # in turn, to keep weights in the cache
            if not (counts := sizes.tolist()):
                continue
            sources, targets = (
                [torch.arange(counts[0])] * 2 if slots is None else torch.tensor(slots)
            )
            step, h_t, c_t = packed.weights[d], h[d, sources], c[d, sources]
            rows, outputs = torch.from_numpy(index), []
            in_order = rows.equal(torch.arange(len(rows)))
            inputs = gates[d][: len(rows)] if in_order else rows
            for given, later in zip(inputs.split(counts), [*counts[1:], 0], strict=True):
                h_t, c_t = step(given if in_order else gates[d].index_select(0, given), h_t, c_t)
                outputs.append(h_t)
                if later < len(h_t):
                    ended = targets[later : len(h_t)]
                    h[d].index_copy_(0, ended, h_t[later:]), c[d].index_copy_(0, ended, c_t[later:])
                    h_t, c_t = h_t[:later], c_t[:later]
            torch.cat(outputs, out=out[d, : len(rows)])
        return out if residual is None else out.add_(residual)
