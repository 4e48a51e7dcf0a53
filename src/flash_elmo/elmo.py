"""AllenNLP's `Elmo`. This module has the same names as `allennlp.modules.elmo`."""

import logging
from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor, nn

from .characters import batch_to_ids
from .checkpoints.reader import PathLike, WeightSource
from .modules.bilm import _ElmoBiLm, is_unmodified, unpadded_layers
from .modules.character_encoder import _ElmoCharacterEncoder
from .modules.edits import obstacle
from .modules.kernel_module import KernelModule
from .modules.padding import mask_of, padded
from .modules.tracing import untraced
from .scalar_mix import ScalarMix

__all__ = ["Elmo", "_ElmoBiLm", "_ElmoCharacterEncoder", "batch_to_ids"]


class Elmo(KernelModule):
    """Learned mixes of a biLM's layers. The positional arguments are AllenNLP 2.10's.

    Args:
        num_output_representations: how many separate mixes to return.
        requires_grad: whether to fine-tune the biLM, which then runs on the backward kernels too.
        do_layer_norm: whether to standardise each layer, over the whole batch, before mixing.
        dropout: applied to the outputs in training mode, which is torch's default mode.
        vocab_to_cache: words to encode now, for `word_inputs` to index.
        keep_sentence_boundaries: whether the outputs include <S> and </S>.
        scalar_mix_parameters: fixed weights for the mix, before the softmax.
        module: a biLM of your own, in place of the two files.
        stateful: whether each batch row starts from the state that the last call left in it.
        precision: the kernels' arithmetic. Only "fp32" gives AllenNLP's vectors. On a GPU,
            `.half()`, `.bfloat16()` and autocast turn "fp32" into their own precision.
        backend: "auto", "reference", or "cpu" or "triton", which then run or raise.
        cache_mb: the most memory to spend on remembering words from call to call.
    """

    def __init__(
        self,
        options_file: PathLike | None,
        weight_file: WeightSource | None,
        num_output_representations: int,
        requires_grad: bool = False,
        do_layer_norm: bool = False,
        dropout: float = 0.5,
        vocab_to_cache: Sequence[str] | None = None,
        keep_sentence_boundaries: bool = False,
        scalar_mix_parameters: Sequence[float] | None = None,
        module: nn.Module | None = None,
        *,
        stateful: bool = True,
        precision: str = "fp32",
        backend: str = "auto",
        cache_mb: float = 256,
    ) -> None:
        super().__init__()
        if num_output_representations < 0:
            raise ValueError(f"num_output_representations is {num_output_representations}.")
        if module is None:
            if options_file is None or weight_file is None:
                raise ValueError("Elmo needs options_file and weight_file, or else module.")
            module = _ElmoBiLm(
                options_file,
                weight_file,
                requires_grad,
                vocab_to_cache,
                stateful=stateful,
                precision=precision,
                backend=backend,
                cache_mb=cache_mb,
            )
        elif options_file is not None or weight_file is not None:
            raise ValueError("With module, options_file and weight_file must be None.")
        elif (stateful, precision, backend, cache_mb) != (True, "fp32", "auto", 256):
            raise ValueError("With module, give stateful, precision, backend and cache_mb to it.")
        bilm = cast(_ElmoBiLm, module)  # A module of the user's has the same interface.
        self._elmo_lstm = bilm
        self._has_cached_vocab = vocab_to_cache is not None
        self._keep_sentence_boundaries = keep_sentence_boundaries
        self._dropout = nn.Dropout(dropout)
        self._scalar_mixes = []
        for k in range(num_output_representations):
            trainable = scalar_mix_parameters is None
            mix = ScalarMix(bilm.num_layers, do_layer_norm, scalar_mix_parameters, trainable)
            self.add_module(f"scalar_mix_{k}", mix)
            self._scalar_mixes.append(mix)

    def get_output_dim(self) -> int:
        return self._elmo_lstm.get_output_dim()

    def reset_states(self, mask: Tensor | None = None) -> None:
        """Forget the carried state: all of it, or that of the rows where `mask` is true."""
        self._elmo_lstm._elmo_lstm.reset_states(mask)

    @untraced
    def forward(self, inputs: Tensor, word_inputs: Tensor | None = None) -> dict[str, Any]:
        """Embed ids of shape (..., tokens, characters), or `word_inputs` of shape (..., tokens).

        Returns `elmo_representations`, a list of (..., tokens, size), and their boolean `mask`.
        """
        if word_inputs is not None and not self._has_cached_vocab:
            logging.getLogger(__name__).warning("word_inputs is ignored without vocab_to_cache.")
            word_inputs = None
        leading_shape = None  # Extra leading axes are joined into one, and split again below.
        if isinstance(inputs, Tensor) and inputs.dim() > 3:
            leading_shape, inputs = inputs.shape[:-2], inputs.flatten(0, -3)
        if isinstance(word_inputs, Tensor) and word_inputs.dim() > 2:
            leading_shape, word_inputs = word_inputs.shape[:-1], word_inputs.flatten(0, -2)
        bilm = self._elmo_lstm
        mixes = [getattr(self, f"scalar_mix_{k}") for k in range(len(self._scalar_mixes))]
        if self._needs_padded_layers(mixes):
            outputs, mask = self._call_layers(mixes, inputs, word_inputs)
        else:
            layers, sentences, steps = unpadded_layers(bilm, inputs, word_inputs, marks=False)
            outputs = [padded(sentences, mix(layers.unbind()), steps) for mix in mixes]
            mask = mask_of(sentences, steps, layers.device)
        outputs = [self._dropout(output) for output in outputs]
        if leading_shape is not None:
            outputs = [output.unflatten(0, leading_shape) for output in outputs]
            mask = mask.unflatten(0, leading_shape)
        return {"elmo_representations": outputs, "mask": mask}

    def _needs_padded_layers(self, mixes: list[ScalarMix]) -> bool:
        """Whether the marks' vectors matter, or the user's own code can see the layers."""
        return (
            self._keep_sentence_boundaries
            or any(obstacle(mix, ScalarMix) or mix.do_layer_norm for mix in mixes)
            or not is_unmodified(self._elmo_lstm)
        )

    def _call_layers(
        self, mixes: list[ScalarMix], inputs: Tensor, word_inputs: Tensor | None
    ) -> tuple[list[Tensor], Tensor]:
        """Call the biLM and the mixes on padded tensors with the marks, as AllenNLP does."""
        result = self._elmo_lstm(inputs, word_inputs)
        mask = result["mask"]
        outputs = [mix(result["activations"], mask) for mix in mixes]
        if self._keep_sentence_boundaries:
            return outputs, mask
        mask = mask[:, 2:].bool().contiguous()  # Each row loses its two marks.
        return [output[:, 1:-1].where(mask.unsqueeze(2), 0) for output in outputs], mask
