"""AllenNLP's `_ElmoCharacterEncoder`: a vector for each word, out of context."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..backends import Settings
from ..checkpoints.reader import PathLike, WeightSource, open_checkpoint
from ..engine.encoder import Encoder
from ..reference import ACTIVATIONS
from ..tensors import as_tensors, parameter, tensor
from ..weights import CharConvWeights, EncoderWeights, HighwayWeights, LinearWeights
from .kernel_module import KernelModule, Layers, linear, must_call_layers
from .padding import from_ids, mask_of
from .tracing import untraced


class Highway(nn.Module):
    """Each layer's outputs are the transform, then the carry gate."""

    def __init__(
        self,
        input_dim: int,
        num_layers: int = 1,
        activation: Callable[[Tensor], Tensor] = nn.functional.relu,
    ) -> None:
        super().__init__()
        self._input_dim, self._activation = input_dim, activation
        layers = [nn.Linear(input_dim, 2 * input_dim) for _ in range(num_layers)]
        for layer in layers:  # a new layer mostly carries its input
            nn.init.ones_(layer.bias[input_dim:])
        self._layers = nn.ModuleList(layers)

    @classmethod
    def _of(cls, channels: int, layers: tuple[HighwayWeights, ...], trained: bool) -> "Highway":
        highway = cls(channels, 0)
        highway._layers.extend(
            linear(
                torch.cat([layer.transform, layer.carry], dim=1),
                torch.cat([layer.transform_bias, layer.carry_bias]),
                trained,
            )
            for layer in layers
        )
        return highway

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "_activation"):  # an older pickle
            self._activation = nn.functional.relu

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self._layers:
            transform, carry = layer(inputs).chunk(2, dim=-1)
            inputs = carry.sigmoid() * inputs + (1 - carry.sigmoid()) * self._activation(transform)
        return inputs

    def _weights(self) -> tuple[HighwayWeights, ...]:
        halves = (
            (layer.weight.T.chunk(2, dim=1), layer.bias.chunk(2))  # type: ignore[operator]
            for layer in self._layers
        )
        return tuple(HighwayWeights(w[0], b[0], w[1], b[1]) for w, b in halves)


class _ElmoCharacterEncoder(KernelModule):
    def __init__(
        self,
        options_file: PathLike,
        weight_file: WeightSource,
        requires_grad: bool = False,
        *,
        precision: str = "fp32",
        backend: str = "auto",
        cache_mb: float = 256,
    ) -> None:
        super().__init__()
        self._settings = Settings(precision, backend, cache_mb)
        with open_checkpoint(options_file, weight_file) as checkpoint:
            self._options, weights = checkpoint.document, as_tensors(checkpoint.encoder())
        self.output_dim = len(weights.projection.bias)
        self.requires_grad = requires_grad
        self._char_embedding_weights = parameter(weights.conv.embedding, requires_grad)
        for i, (weight, bias) in enumerate(weights.conv.filters):
            span, size, count = weight.shape
            conv = nn.Conv1d(size, count, span, device="meta")
            conv.weight = parameter(weight.permute(2, 1, 0), requires_grad)
            conv.bias = parameter(bias, requires_grad)
            self.add_module(f"char_conv_{i}", conv)
        self._highways = Highway._of(sum(weights.conv.sizes()[1]), weights.highways, requires_grad)
        self._projection = linear(*weights.projection, requires_grad)

    def get_output_dim(self) -> int:
        return self.output_dim

    @untraced
    def forward(self, inputs: Tensor) -> dict[str, Tensor]:
        """`token_embedding`, (sentences, tokens + 2, width) with the marks, and its `mask`."""
        words, sentences = from_ids(inputs, self._max_characters)
        marked, steps = sentences.marked(), inputs.shape[1] + 2
        # As in AllenNLP, padding gets the vector of a word whose ids are all 0.
        words = np.concatenate([words, np.zeros_like(words[:1])])
        index = torch.full((len(inputs), steps), len(words) - 1)
        index[mask_of(marked, steps, index.device)] = torch.from_numpy(marked.tokens)
        if must_call_layers(self):
            vectors = self._call_layers(torch.from_numpy(words)[index.ravel()])
            vectors = vectors.unflatten(0, index.shape)
        else:
            vectors = tensor(self._encoder()(words))[index].to(self._dtype)
        return {"mask": mask_of(marked, steps, vectors.device), "token_embedding": vectors}

    def _call_layers(self, ids: Tensor) -> Tensor:
        table, activation = self._char_embedding_weights, ACTIVATIONS[self._activation]
        characters = torch.embedding(table, ids.to(table.device)).transpose(1, 2)
        responses = [activation(conv(characters).max(dim=2).values) for conv in self._convs()]
        return self._projection(self._highways(torch.cat(responses, dim=1)))

    def _inner_layers(self) -> Layers:
        yield from ((conv, nn.Conv1d, True) for conv in self._convs())
        yield self._highways, Highway, None
        yield from ((layer, nn.Linear, True) for layer in self._highways._layers)
        yield self._projection, nn.Linear, True

    def _obstacle(self) -> str | None:
        if reason := super()._obstacle():
            return reason
        is_relu = self._highways._activation in (nn.functional.relu, torch.relu)
        return None if is_relu else "_highways has another activation"

    def _convs(self) -> list[Any]:
        count = len(self._options["char_cnn"]["filters"])
        return [getattr(self, f"char_conv_{i}") for i in range(count)]

    @property
    def _activation(self) -> str:
        return self._options["char_cnn"]["activation"]

    @property
    def _max_characters(self) -> int:
        return self._options["char_cnn"]["max_characters_per_token"]

    def _encoder(self) -> Encoder:
        return self._part(lambda backend: backend.encoder, self._weights, self._activation)

    def _weights(self) -> EncoderWeights:
        filters = tuple(LinearWeights(x.weight.permute(2, 1, 0), x.bias) for x in self._convs())
        return EncoderWeights(
            CharConvWeights(self._char_embedding_weights, filters, self._activation),
            self._highways._weights(),
            LinearWeights(self._projection.weight.T, self._projection.bias),
            self._max_characters,
        )
