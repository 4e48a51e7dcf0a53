"""What stands behind each of AllenNLP's names, for its users' code and for their pickles."""

from types import ModuleType
from typing import Any

from torch import nn

from .. import elmo, embedder, scalar_mix
from ..modules.elmo_lstm import ElmoLstm
from ..modules.highway import Highway
from ..modules.lstm_cell import LstmCellWithProjection
from . import _INSTALL_REAL, data, utilities
from .token_embedder import ElmoTokenEmbedder


class ScalarMix(scalar_mix.ScalarMix):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A ParameterList that was pickled before torch 1.12 has no length, so it is remade."""
        super().__setstate__(state)
        self.scalar_parameters = nn.ParameterList(self.scalar_parameters.parameters())
        self.__class__ = scalar_mix.ScalarMix  # type: ignore[assignment]


class Embedding(nn.Module):
    """A pickled ELMo may hold one for its cached words, of which only the `weight` is read."""

    def __init__(self, *_: object, **__: object) -> None:
        raise NotImplementedError(
            f"flash-elmo has AllenNLP's Embedding only to load pickles. {_INSTALL_REAL}"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = nn.Module  # type: ignore[assignment]
        self.__setstate__(state)


def _of(module: ModuleType, *names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names}


NAMES: dict[str, dict[str, object]] = {
    "commands.elmo": _of(embedder, *embedder.__all__) | _of(elmo, "_ElmoBiLm", "batch_to_ids"),
    "common.checks": {"ConfigurationError": ValueError},
    "common.file_utils": _of(utilities, "cached_path"),
    "common.util": _of(utilities, "lazy_groups_of"),
    "data": _of(data, "Instance", "Token", "Vocabulary") | {"Batch": data.NestedBatch},
    "data.batch": {"Batch": data.NestedBatch},
    "data.dataset": _of(data, "Batch"),
    "data.fields": _of(data, "TextField"),
    "data.instance": _of(data, "Instance"),
    "data.token_indexers": _of(data, "ELMoTokenCharactersIndexer"),
    "data.token_indexers.elmo_indexer": _of(
        data, "ELMoCharacterMapper", "ELMoTokenCharactersIndexer"
    ),
    "data.tokenizers": _of(data, "Token"),
    "data.tokenizers.token": _of(data, "Token"),
    "data.tokenizers.token_class": _of(data, "Token"),
    "data.vocabulary": _of(data, "Vocabulary"),
    "modules": {"Elmo": elmo.Elmo, "Highway": Highway, "ScalarMix": ScalarMix},
    "modules.elmo": _of(elmo, *elmo.__all__),
    "modules.elmo_lstm": {"ElmoLstm": ElmoLstm},
    "modules.highway": {"Highway": Highway},
    "modules.lstm_cell_with_projection": {"LstmCellWithProjection": LstmCellWithProjection},
    "modules.scalar_mix": {"ScalarMix": ScalarMix},
    "modules.token_embedders": {"ElmoTokenEmbedder": ElmoTokenEmbedder},
    "modules.token_embedders.elmo_token_embedder": {"ElmoTokenEmbedder": ElmoTokenEmbedder},
    "modules.token_embedders.embedding": {"Embedding": Embedding},
    "nn.util": _of(
        utilities,
        "add_sentence_boundary_token_ids",
        "get_device_of",
        "remove_sentence_boundaries",
        "sort_batch_by_length",
    ),
}
# Code also takes these from the modules that AllenNLP imports them into.
NAMES["modules.elmo"] |= NAMES["data.token_indexers.elmo_indexer"] | NAMES["nn.util"]
