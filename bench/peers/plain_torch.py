"""Tuned plain torch, on weights packed for oneDNN."""

from collections.abc import Callable

import torch
from torch import Tensor

from flash_elmo import reference
from flash_elmo.weights import CharConvWeights, HighwayWeights, LinearWeights, LstmWeights

from .library_backend import Kernel, LibraryBackend, Step


def _blend(both: Tensor, x: Tensor) -> Tensor:
    transformed, carry = both.chunk(2, dim=1)
    return torch.lerp(transformed.relu(), x, carry.sigmoid())


def _update(from_x: Tensor, from_h: Tensor, c: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    i, f, g, o = from_h.add_(from_x).chunk(4, dim=1)
    c = f.sigmoid().mul_(c).addcmul_(i.sigmoid(), g.tanh()).clamp_(-clip, clip)
    return o.sigmoid().mul_(c.tanh()), c


def _product(weight: Tensor, bias: Tensor | None = None) -> Kernel:
    """On weights packed for oneDNN, as `torch.compile` does when it freezes a model."""
    if not torch.backends.mkldnn.is_available():
        return lambda x: x @ weight if bias is None else torch.addmm(bias, x, weight)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.T.contiguous(), 64)
    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "none", [], "")


class TorchBackend(LibraryBackend):
    def __init__(self) -> None:
        super().__init__("torch", "fp32")

    def make_char_conv(self, conv: CharConvWeights) -> Kernel:
        def char_conv(ids: Tensor) -> Tensor:
            x = torch.embedding(conv.embedding, ids)
            responses = [
                (
                    x.unfold(1, len(w), 1).transpose(2, 3).flatten(2).contiguous() @ w.flatten(0, 1)
                ).amax(1)
                + bias
                for w, bias in conv.filters
            ]
            return reference.ACTIVATIONS[conv.activation](torch.cat(responses, dim=1))

        return char_conv

    def make_highway(self, layer: HighwayWeights) -> Kernel:
        bias = torch.cat([layer.transform_bias, layer.carry_bias])
        both = _product(torch.cat([layer.transform, layer.carry], dim=1), bias)
        return lambda x: _blend(both(x), x)

    def make_linear(self, layer: LinearWeights) -> Callable[[Tensor, Tensor], object]:
        product = _product(*layer)
        return lambda x, out: out.copy_(product(x))

    def make_step(self, cell: LstmWeights) -> Step:
        recurrent, projection = _product(cell.recurrent), _product(cell.projection)

        def step(from_x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
            output, c = _update(from_x, recurrent(h), c, cell.cell_clip)
            return projection(output).clamp_(-cell.proj_clip, cell.proj_clip), c

        return step
