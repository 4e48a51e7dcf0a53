"""Notices that a module's weights have changed, without reading them whole."""

import torch
from torch import Tensor

_SAMPLES = 32


class Fingerprint:
    """Edits through `.data` do not advance a tensor's version, so a few values are compared too.

    The `computed` tensors are new at each call, and are compared whole.
    """

    def __init__(self, stored: list[Tensor], computed: list[Tensor], context: object) -> None:
        self._identity = _identity(stored, computed, context)
        # These views also keep the memory alive, so that its address cannot be reused.
        self._samples = [_sample(tensor.detach()) for tensor in stored] or [torch.zeros(0)]
        self._values = [torch.cat(self._samples), *(x.detach().clone() for x in computed)]

    def matches(self, stored: list[Tensor], computed: list[Tensor], context: object) -> bool:
        return self._identity == _identity(stored, computed, context) and all(
            map(torch.equal, [torch.cat(self._samples), *computed], self._values)
        )


def _identity(stored: list[Tensor], computed: list[Tensor], context: object) -> object:
    places = [(x.data_ptr(), x.shape, x.stride(), x.is_inference() or x._version) for x in stored]
    return context, places, len(computed)


def _sample(tensor: Tensor) -> Tensor:
    span = 1 + sum(
        (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    stride = span // _SAMPLES | 1  # odd, so that the samples do not all fall in one column
    return tensor.as_strided([-(-span // stride)], [stride])
