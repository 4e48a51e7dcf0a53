"""AllenNLP 0.9's `ElmoEmbedder`. This module has the names of `allennlp.commands.elmo`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from .backends import usable_device
from .batches import CARRIED_ROWS, check_size, groups_of
from .characters import batch_to_ids, token_lists
from .checkpoints.published import MODELS
from .checkpoints.reader import PathLike
from .checkpoints.sources import files_of, label
from .checkpoints.urls import without_secrets
from .files.destination import require_apart, whole_or_nothing
from .formats import allennlp_hdf5
from .modules.bilm import _ElmoBiLm, engine_of, is_unmodified, max_characters_of, precision_of

__all__ = ["DEFAULT_BATCH_SIZE", "DEFAULT_OPTIONS_FILE", "DEFAULT_WEIGHT_FILE", "ElmoEmbedder"]

DEFAULT_OPTIONS_FILE, DEFAULT_WEIGHT_FILE = MODELS["original"]
DEFAULT_BATCH_SIZE = CARRIED_ROWS


class ElmoEmbedder:
    """Every layer's vectors for tokenised sentences. The positional arguments are AllenNLP 0.9's.

    The files are paths or URLs, by default the published English model's. `cuda_device` is a GPU's
    number, or -1 for the CPU. The keyword arguments are `Elmo`'s.
    """

    elmo_bilm: _ElmoBiLm
    cuda_device: int
    _model_name = "unknown"  # AllenNLP's pickles have no name.
    _files: Sequence[str] = ()

    def __init__(
        self,
        options_file: PathLike = DEFAULT_OPTIONS_FILE,
        weight_file: PathLike = DEFAULT_WEIGHT_FILE,
        cuda_device: int = -1,
        *,
        stateful: bool = True,
        precision: str = "fp32",
        backend: str = "auto",
        cache_mb: float = 256,
    ) -> None:
        if not isinstance(cuda_device, int | np.integer):
            raise TypeError(f"cuda_device must be a GPU's number or -1, not {cuda_device!r}.")
        device = usable_device(f"cuda:{cuda_device}" if cuda_device >= 0 else "cpu")
        self.elmo_bilm = _ElmoBiLm(
            options_file,
            weight_file,
            stateful=stateful,
            precision=precision,
            backend=backend,
            cache_mb=cache_mb,
        ).to(device)
        self.cuda_device = int(cuda_device)  # Only a record. The work runs where the weights are.
        self._model_name = label(weight_file)
        self._files = [str(file.absolute()) for file in files_of((options_file, weight_file))]

    def batch_to_embeddings(self, batch: Iterable[Iterable[str]]) -> tuple[Tensor, Tensor]:
        """Padded vectors, (sentences, layers, tokens, width), and their mask of 0 and 1."""
        result = self.elmo_bilm(batch_to_ids(batch, max_characters_of(self.elmo_bilm)))
        mask = result["mask"][:, 2:]  # Each row loses its two marks.
        layers = torch.stack([layer[:, 1:-1] for layer in result["activations"]], dim=1)
        return layers.masked_fill_(~mask[:, None, :, None], 0), mask.long()

    def embed_sentence(self, sentence: Iterable[str]) -> np.ndarray:
        """A float32 array of shape (layers, tokens, width)."""
        if isinstance(sentence, str):
            raise TypeError(
                "sentence is a str, where a list of tokens belongs. "
                "Use text.split() for words, or list(sequence) for a protein."
            )
        return self.embed_batch([sentence])[0]

    @torch.no_grad()
    def embed_batch(self, batch: Iterable[Iterable[str]]) -> list[np.ndarray]:
        """One array for each sentence. Each row starts from the state that the last call left."""
        batch, bilm = token_lists(batch, "batch"), self.elmo_bilm
        if batch in ([], [[]]):  # AllenNLP skips the model, so the state must not move.
            return [np.zeros((bilm.num_layers, 0, bilm.get_output_dim()), "f4") for _ in batch]
        if is_unmodified(bilm):
            return engine_of(bilm).embed_batch(batch)
        padded = self.batch_to_embeddings(batch)[0].float().numpy(force=True)
        return [row[:, : len(tokens)].copy() for row, tokens in zip(padded, batch, strict=True)]

    def embed_sentences(
        self, sentences: Iterable[Iterable[str]], batch_size: int = DEFAULT_BATCH_SIZE
    ) -> Iterator[np.ndarray]:
        """Yield one array for each sentence, reading one batch at a time."""
        size = check_size(batch_size, "batch_size")
        for k, batch in enumerate(groups_of(sentences, size)):
            name = f"sentences[{k * size}:]" if k else "sentences"
            yield from self.embed_batch(token_lists(batch, name))

    def embed_file(
        self,
        input_file: IO[str],
        output_file_path: PathLike,
        output_format: str = "all",
        batch_size: int = DEFAULT_BATCH_SIZE,
        forget_sentences: bool = False,
        use_sentence_keys: bool = False,
    ) -> None:
        """Write an HDF5 file as `flash-elmo elmo` does, and close the input.

        `output_format` is "all", "top" or "average". An earlier output is replaced.
        """
        if output_format not in allennlp_hdf5.LAYERS:
            raise ValueError(f"output_format must be all, top or average, not {output_format!r}.")
        lines = allennlp_hdf5.lines_in(input_file)
        contents = allennlp_hdf5.Contents(lines, output_format, forget_sentences, use_sentence_keys)
        about = {
            "model": self._model_name,
            "precision": precision_of(self.elmo_bilm),
            "stateful": self.elmo_bilm._elmo_lstm.stateful,
            "batch_size": check_size(batch_size, "batch_size"),
        }
        output = Path(output_file_path)
        require_apart([output], [*allennlp_hdf5.source_of(input_file), *map(Path, self._files)])
        with whole_or_nothing(output, wait=True) as path:
            contents.write(path, self.embed_sentences(contents.sentences, batch_size), about)
        input_file.close()

    def reset_states(self) -> None:
        """Forget the carried state."""
        self.elmo_bilm._elmo_lstm.reset_states()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__dict__.pop("indexer", None)  # AllenNLP keeps one, and never uses it.
        self._model_name = without_secrets(self._model_name)  # Older pickles hold a whole URL.
        device = next(self.elmo_bilm.parameters()).device
        self.cuda_device = device.index if device.type == "cuda" else -1
