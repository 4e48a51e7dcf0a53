"""The character convolution as a module, and the parts that ELMo's encoder shares with it."""

from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral

import numpy as np
import torch
from torch import Tensor, nn

from ..backends import gradients
from ..characters import ALPHABET
from ..reference import ACTIVATIONS
from ..settings import Settings
from ..tensors import tensor
from ..weights import CharConvWeights, LinearWeights
from .fused_layer import FusedLayer, kernels_of
from .kernel_module import InnerLayer
from .padding import require_ids, require_in_alphabet
from .tracing import untraced


class CharConv(FusedLayer):
    """Each filter's strongest response anywhere in a word, from ids of shape (..., characters).

    Args:
        filters: a (width, count) pair for each group of filters, as in ELMo's options.json.
        embedding_dim: the size of a character's vector.
        activation: "relu" or "tanh".

    The keywords are `Elmo`'s. The parameters have the names that they have in ELMo's encoder.
    """

    _title = "The CharConv"

    def __init__(
        self,
        filters: Sequence[Sequence[int]],
        embedding_dim: int = 16,
        activation: str = "relu",
        *,
        precision: str = "fp32",
        backend: str = "auto",
    ) -> None:
        super().__init__()
        self._settings = Settings(precision, backend)
        if not np.iterable(filters) or not len(filters) or not all(map(_is_filter, filters)):
            raise ValueError(
                "filters must be pairs of a width and a count, such as [[1, 32], [2, 64]], "
                f"not {filters!r}."
            )
        if not _is_size(embedding_dim):
            raise ValueError(f"embedding_dim must be a whole number from 1, not {embedding_dim!r}.")
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be 'relu' or 'tanh', not {activation!r}.")
        self.filters = [(int(width), int(count)) for width, count in filters]
        self.activation, self.output_dim = activation, sum(count for _, count in self.filters)
        table = torch.empty(ALPHABET, embedding_dim).uniform_(-1, 1)
        table[0] = 0  # Id 0 fills the place of an absent word.
        self._char_embedding_weights = nn.Parameter(table)
        for i, (width, count) in enumerate(self.filters):
            self.add_module(f"char_conv_{i}", nn.Conv1d(embedding_dim, count, width))

    def get_output_dim(self) -> int:
        return self.output_dim

    def forward(self, ids: Tensor) -> Tensor:
        """(..., output_dim), from ids such as those of `batch_to_ids`."""
        if self._settings.backend == "reference":
            return self._call_layers(ids)
        return self._run_kernels(ids)

    def _call_layers(self, ids: Tensor) -> Tensor:
        table, words = self._char_embedding_weights, ids.reshape(-1, ids.shape[-1])
        responses = convolved(words, table, self._convolutions, self.activation)
        return responses.reshape(ids.shape[:-1] + responses.shape[1:])

    @partial(untraced, instead=_call_layers)
    def _run_kernels(self, ids: Tensor) -> Tensor:
        require_ids(ids, "ids")
        widest = max(width for width, _ in self.filters)
        if not ids.dim() or ids.shape[-1] < widest:
            raise ValueError(
                f"ids must be (..., characters), with at least {widest} characters for the widest "
                f"filter, not {tuple(ids.shape)}."
            )
        plan = self._plan_for(ids)
        if plan is None:
            return self._call_layers(ids)
        given = ids.reshape(-1, ids.shape[-1]).numpy(force=True)
        require_in_alphabet(given, "ids", len(self._char_embedding_weights))
        kernels, words = kernels_of(plan), given.astype(np.int32, order="C")
        if plan.needs_grad:
            out = gradients.char_conv(kernels, words, self._live_weights(plan, self._weights))
        else:
            out = self._packed(plan, self._weights, kernels.char_conv, self.activation)(words)
        # Autograd has saved `out`, so the caller gets a copy, which it may change in place.
        return tensor(out).view(*ids.shape[:-1], -1).to(self._output_dtype(), copy=plan.needs_grad)

    @property
    def _convolutions(self) -> list[nn.Conv1d]:
        return [getattr(self, f"char_conv_{i}") for i in range(len(self.filters))]

    def _weights(self) -> CharConvWeights:
        return conv_weights(self._char_embedding_weights, self._convolutions, self.activation)

    def _inner_layers(self) -> Iterator[InnerLayer]:
        return (InnerLayer(conv, nn.Conv1d, has_bias=True) for conv in self._convolutions)


def convolved(ids: Tensor, table: Tensor, convs: list[nn.Conv1d], activation: str) -> Tensor:
    """The operation in plain torch, with each layer called as AllenNLP calls it."""
    characters = torch.embedding(table, ids.to(table.device, torch.int64)).transpose(1, 2)
    activate = ACTIVATIONS[activation]
    return torch.cat([activate(conv(characters).max(dim=2).values) for conv in convs], dim=1)


def conv_weights(table: Tensor, convs: list[nn.Conv1d], activation: str) -> CharConvWeights:
    filters = tuple(LinearWeights(conv.weight.permute(2, 1, 0), conv.bias) for conv in convs)
    return CharConvWeights(table, filters, activation)


def _is_filter(pair: Sequence[int]) -> bool:
    return np.iterable(pair) and len(pair) == 2 and all(map(_is_size, pair))


def _is_size(size: object) -> bool:
    return isinstance(size, Integral) and int(size) > 0
