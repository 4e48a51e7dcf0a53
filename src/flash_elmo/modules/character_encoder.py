"""AllenNLP's `_ElmoCharacterEncoder`: a vector for each word, out of context."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ..characters import END, MARKS, START, word_ids
from ..checkpoints.reader import PathLike, WeightSource, open_checkpoint
from ..engine.encoder import Encoder
from ..settings import Settings
from ..tensors import as_tensors, parameter, tensor
from ..weights import EncoderWeights, LinearWeights
from .char_conv import conv_weights, convolved
from .fused_layer import plain_torch
from .highway import Highway  # Stored pickles name the class in this file.
from .kernel_module import InnerLayer, KernelModule, linear, must_call_layers
from .padding import from_ids, mask_of
from .tracing import untraced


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
            width, embedding_dim, count = weight.shape
            conv = nn.Conv1d(embedding_dim, count, width, device="meta")
            conv.weight = parameter(weight.permute(2, 1, 0), requires_grad)
            conv.bias = parameter(bias, requires_grad)
            self.add_module(f"char_conv_{i}", conv)
        channels = sum(len(bias) for _, bias in weights.conv.filters)
        self._highways = Highway(channels, 0, precision=precision, backend=backend)
        self._highways._add_layers(weights.highways, requires_grad)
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
            vectors = tensor(self._encoder()(words))[index].to(self._output_dtype())
        return {"mask": mask_of(marked, steps, vectors.device), "token_embedding": vectors}

    def _encoder(self) -> Encoder:
        """The engine's encoder, for the weights as they are now."""
        plan = self._plan()
        if plan.reuses_packing:
            pack = partial(plan.backend.encoder, cache_mb=self._settings.cache_mb)
            return self._packed(plan, self._weights, pack, self._activation)
        weights = self._live_weights(plan, self._weights)
        return plan.backend.encoder(weights, needs_grad=plan.needs_grad)

    def _call_layers(self, ids: Tensor) -> Tensor:
        x = convolved(ids, self._char_embedding_weights, self._convolutions, self._activation)
        with plain_torch():
            return self._projection(self._highways(x))

    def _weights(self) -> EncoderWeights:
        return EncoderWeights(
            conv_weights(self._char_embedding_weights, self._convolutions, self._activation),
            self._highways._weights(),
            LinearWeights(self._projection.weight.T, self._projection.bias),
            self._max_characters,
        )

    def _inner_layers(self) -> Iterator[InnerLayer]:
        for conv in self._convolutions:
            yield InnerLayer(conv, nn.Conv1d, has_bias=True)
        yield InnerLayer(self._highways, Highway)
        yield InnerLayer(self._projection, nn.Linear, has_bias=True)

    @property
    def _activation(self) -> str:
        return self._options["char_cnn"]["activation"]

    @property
    def _max_characters(self) -> int:
        return self._options["char_cnn"]["max_characters_per_token"]

    # Subclasses that were written for AllenNLP read the next three.

    @property
    def _convolutions(self) -> list[nn.Conv1d]:
        count = len(self._options["char_cnn"]["filters"])
        return [getattr(self, f"char_conv_{i}") for i in range(count)]

    @property
    def _beginning_of_sentence_characters(self) -> Tensor:
        return torch.from_numpy(word_ids(list(MARKS), self._max_characters)[START]).long()

    @property
    def _end_of_sentence_characters(self) -> Tensor:
        return torch.from_numpy(word_ids(list(MARKS), self._max_characters)[END]).long()
