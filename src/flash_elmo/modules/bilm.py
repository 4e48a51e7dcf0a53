"""AllenNLP's `_ElmoBiLm`: every layer of the language model."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from ..characters import END, MARKS, MAX_CHARACTERS, START, token_lists, word_ids
from ..checkpoints.reader import PathLike, WeightSource, open_checkpoint
from ..engine import Engine
from ..engine.sentences import Sentences
from ..tensors import need_derivatives, tensor
from . import edits
from .character_encoder import _ElmoCharacterEncoder
from .elmo_lstm import ElmoLstm
from .kernel_module import must_call_layers
from .padding import from_ids, lengths_of, mask_of, padded, require_ids
from .tracing import untraced

_WORDS_AT_ONCE = 1024  # This bounds the memory that caching a vocabulary takes.


class UnpaddedLayers(NamedTuple):
    """The engine's result for a padded batch."""

    layers: Tensor  # (layers, tokens, 2 * width), with the sentences end to end
    sentences: Sentences  # without the marks
    steps: int  # the padded length of the input


class _ElmoBiLm(nn.Module):
    _bos_embedding: Tensor | None
    _eos_embedding: Tensor | None

    def __init__(
        self,
        options_file: PathLike,
        weight_file: WeightSource,
        requires_grad: bool = False,
        vocab_to_cache: Sequence[str] | None = None,
        *,
        stateful: bool = True,
        precision: str = "fp32",
        backend: str = "auto",
        cache_mb: float = 256,
    ) -> None:
        super().__init__()
        self._token_embedder = _ElmoCharacterEncoder(
            options_file,
            weight_file,
            requires_grad,
            precision=precision,
            backend=backend,
            cache_mb=cache_mb,
        )
        self._requires_grad = requires_grad
        self._word_embedding: nn.Embedding | None = None
        self._bos_embedding = self._eos_embedding = None
        if vocab_to_cache is not None and len(vocab_to_cache):
            self.create_cached_cnn_embeddings(vocab_to_cache)
        with open_checkpoint(options_file, weight_file) as checkpoint:
            weights = checkpoint.stack()
        settings = self._token_embedder._settings
        self._elmo_lstm = ElmoLstm._from_weights(weights, requires_grad, stateful, settings)
        self.num_layers = len(weights.layers) + 1

    def get_output_dim(self) -> int:
        return 2 * self._token_embedder.get_output_dim()

    @untraced
    def forward(self, inputs: Tensor, word_inputs: Tensor | None = None) -> dict[str, Any]:
        """`activations`, each (sentences, tokens + 2, 2 * width) with the marks, and `mask`."""
        if not _runs_on_engine(self):
            return self._call_halves(inputs, word_inputs)
        layers, sentences, steps = unpadded_layers(self, inputs, word_inputs, marks=True)
        marked = sentences.marked()
        return {
            "activations": [padded(marked, layer, steps + 2) for layer in layers],
            "mask": mask_of(marked, steps + 2, layers.device),
        }

    def create_cached_cnn_embeddings(self, tokens: Sequence[str]) -> None:
        """Encode a vocabulary now, so that `word_inputs` can index it. Index 0 is padding."""
        if isinstance(tokens, str):
            raise TypeError("The vocabulary to cache must be a list of tokens, not a str.")
        (vocabulary,) = token_lists([tokens], "[vocab_to_cache]")
        ids = torch.from_numpy(word_ids([*MARKS, *vocabulary], max_characters_of(self)))
        with torch.no_grad():
            parts = [self._token_embedder(part[None]) for part in ids.split(_WORDS_AT_ONCE)]
        vectors = torch.cat([part["token_embedding"][0, 1:-1] for part in parts])
        self._bos_embedding, self._eos_embedding = vectors[START].clone(), vectors[END].clone()
        table = vectors[len(MARKS) :].clone()
        table[:1] = 0
        self._word_embedding = nn.Embedding.from_pretrained(
            table, freeze=not self._requires_grad, padding_idx=0
        )

    def _call_halves(self, inputs: Tensor, word_inputs: Tensor | None) -> dict[str, Any]:
        """Call the encoder and then the LSTMs on padded tensors, as AllenNLP does.

        A half that the user has not changed inside still runs on its kernels.
        """
        if word_inputs is not None and (cached := self._cached_words(word_inputs)):
            vectors, sentences = cached
            marked, steps = sentences.marked(), word_inputs.shape[1] + 2
            x = padded(marked, vectors[torch.from_numpy(marked.tokens)], steps)
            mask = mask_of(marked, steps, x.device)
        else:
            embedded = self._token_embedder(inputs)
            x, mask = embedded["token_embedding"], embedded["mask"]
        words = torch.cat([x, x], dim=2) * mask.unsqueeze(2)
        return {"activations": [words, *self._elmo_lstm(x, mask)], "mask": mask}

    def _cached_words(self, word_inputs: Tensor) -> tuple[Tensor, Sentences] | None:
        """The distinct words' vectors and the sentences, if the cached vocabulary has them all."""
        if self._word_embedding is None:
            return None
        require_ids(word_inputs, "word_inputs")
        if word_inputs.dim() != 2:
            raise ValueError(
                f"word_inputs must be (sentences, tokens), not {tuple(word_inputs.shape)}."
            )
        ids, embedding = word_inputs.numpy(force=True), self._word_embedding
        size = len(embedding.weight) if hasattr(embedding, "weight") else np.inf
        # As in AllenNLP, a batch with a word outside the vocabulary uses its characters.
        if ((ids < 0) | (ids >= size)).any():
            return None
        lengths = lengths_of(ids > 0, "word_inputs")
        given = word_inputs.to(edits.stored_tensors(embedding)[0].device, torch.int64)
        # AllenNLP's pickled table comes back as a bare module with a weight.
        rows = embedding.weight[given] if type(embedding) is nn.Module else embedding(given)
        rows, tokens = rows[given > 0], np.arange(lengths.sum())
        if not edits.obstacle(embedding, nn.Embedding):  # Then equal words have equal vectors.
            _, firsts, tokens = np.unique(ids[ids > 0], return_index=True, return_inverse=True)
            rows = rows[torch.from_numpy(firsts)]
        assert self._bos_embedding is not None and self._eos_embedding is not None
        marks = torch.stack([self._bos_embedding, self._eos_embedding]).to(rows)
        return torch.cat([marks, rows]), Sentences(tokens + len(MARKS), lengths)


def _runs_on_engine(bilm: _ElmoBiLm) -> bool:
    """Whether the engine can take the whole call, as no layer inside is hooked or replaced."""
    encoder, lstm = bilm._token_embedder, bilm._elmo_lstm
    halves = (encoder, _ElmoCharacterEncoder), (lstm, ElmoLstm)
    ours = [half for half, kind in halves if isinstance(half, kind)]
    if must_call_layers(*ours):  # Asking about both halves at once gives one warning.
        return False
    return not any(edits.obstacle(half, kind) for half, kind in halves)


def is_unmodified(module: nn.Module) -> bool:
    """Whether this is our biLM as we built it, so that a caller may use its engine directly."""
    return not edits.obstacle(module, _ElmoBiLm) and _runs_on_engine(cast(_ElmoBiLm, module))


def engine_of(bilm: _ElmoBiLm, input_needs_grad: bool = False) -> Engine:
    """The engine for one call, with the module's weights as they are now."""
    encoder, lstm = bilm._token_embedder._encoder(), bilm._elmo_lstm
    stack = lstm._stack(input_needs_grad or encoder.needs_grad)
    spell = partial(word_ids, max_characters=max_characters_of(bilm))
    return Engine(spell, encoder, stack, lstm)


def max_characters_of(bilm: _ElmoBiLm) -> int:
    return getattr(bilm._token_embedder, "_max_characters", MAX_CHARACTERS)


def precision_of(bilm: _ElmoBiLm) -> str:
    return bilm._elmo_lstm._settings.precision


def unpadded_layers(
    bilm: _ElmoBiLm, inputs: Tensor, word_inputs: Tensor | None, marks: bool
) -> UnpaddedLayers:
    """Run the engine on a padded batch. With `marks`, the layers include <S> and </S>."""
    if word_inputs is not None and (cached := bilm._cached_words(word_inputs)):
        (vectors, sentences), steps = cached, word_inputs.shape[1]
        engine = engine_of(bilm, need_derivatives([vectors]))
    else:
        words, sentences = from_ids(inputs, max_characters_of(bilm))
        engine, steps = engine_of(bilm), inputs.shape[1]
        vectors = engine.encoder(words)
    layers = tensor(engine.run_on(vectors, sentences, marks))
    return UnpaddedLayers(layers.to(bilm._elmo_lstm._output_dtype()), sentences, steps)
