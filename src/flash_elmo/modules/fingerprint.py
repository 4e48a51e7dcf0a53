"""Notices that a module's weights have changed, without reading them whole."""

import torch
from torch import Tensor

_SAMPLES = 32


class Fingerprint:
    """Edits through `.data` do not advance a tensor's version, so a few values are compared too.

    The `computed` tensors are new at each call, and those made under `inference_mode` have no
    version. Both are compared whole.
    """

    def __init__(self, stored: list[Tensor], computed: list[Tensor], context: object) -> None:
        self._identity = _identity(stored, computed, context)
        # These views also keep the memory alive, so that its address cannot be reused.
        self._samples = [_sample(x.detach()) for x in stored]
        self._views, self._bits = [], []
        if all(x.is_cpu and x.dtype is torch.float32 for x in stored):  # many times as quick
            arrays = [x.numpy().view("i") for x in self._samples]
            self._views, self._bits = [x.data for x in arrays], [x.copy().data for x in arrays]
            self._samples = []
        self._values = self._sampled()
        self._versionless = [x.detach() for x in stored if x.is_inference()]
        self._copies = [x.detach().clone() for x in self._versionless + computed]

    def matches(self, stored: list[Tensor], computed: list[Tensor], context: object) -> bool:
        return (
            self._identity == _identity(stored, computed, context)
            and self._views == self._bits
            and self._sampled() == self._values
            and all(map(torch.equal, self._versionless + computed, self._copies))
        )

    def _sampled(self) -> object:
        return self._samples and torch.cat(self._samples).tolist()


def _identity(stored: list[Tensor], computed: list[Tensor], context: object) -> object:
    places = [(x.data_ptr(), x.shape, x.stride(), x.is_inference() or x._version) for x in stored]
    return context, places, len(computed)


def _sample(tensor: Tensor) -> Tensor:
    span = 1 + sum(
        (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    stride = span // _SAMPLES | 1  # odd, so that the samples do not all fall in one column
    return tensor.as_strided([-(-span // stride)], [stride])
