"""What stands behind each of AllenNLP's names, for its users' code and for their pickles."""

from typing import Any

from torch import nn

from .. import elmo, embedder, scalar_mix
from ..modules.character_encoder import Highway
from ..modules.elmo_lstm import ElmoLstm, LstmCell


class ScalarMix(scalar_mix.ScalarMix):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A ParameterList that was pickled before torch 1.12 has no length, so it is remade."""
        super().__setstate__(state)
        self.scalar_parameters = nn.ParameterList(self.scalar_parameters.parameters())
        self.__class__ = scalar_mix.ScalarMix  # type: ignore[assignment]


def _for_pickles(name: str, ours: type[nn.Module] = nn.Module) -> type:
    """A class that cannot be called, and whose pickled objects load as `ours`."""

    def refuse(*_: object, **__: object) -> None:
        raise NotImplementedError(f"flash-elmo has AllenNLP's {name} only to load pickles.")

    def become_ours(self: Any, state: dict[str, Any]) -> None:
        self.__class__ = ours
        self.__setstate__(state)

    return type(name, (ours,), {"__init__": refuse, "__setstate__": become_ours})


NAMES: dict[str, dict[str, object]] = {
    "commands.elmo": {
        **{name: getattr(embedder, name) for name in embedder.__all__},
        **{name: getattr(elmo, name) for name in ("_ElmoBiLm", "batch_to_ids")},
    },
    "common.checks": {"ConfigurationError": ValueError},
    "modules": {"Elmo": elmo.Elmo, "ScalarMix": ScalarMix},
    "modules.elmo": {name: getattr(elmo, name) for name in elmo.__all__},
    "modules.scalar_mix": {"ScalarMix": ScalarMix},
    "modules.elmo_lstm": {"ElmoLstm": _for_pickles("ElmoLstm", ElmoLstm)},
    "modules.highway": {"Highway": _for_pickles("Highway", Highway)},
    "modules.lstm_cell_with_projection": {
        "LstmCellWithProjection": _for_pickles("LstmCellWithProjection", LstmCell)
    },
    # Only the cached vocabulary's `weight` is read, and nothing of the indexer.
    "modules.token_embedders.embedding": {"Embedding": _for_pickles("Embedding")},
    "data.token_indexers.elmo_indexer": {
        name: _for_pickles(name) for name in ("ELMoCharacterMapper", "ELMoTokenCharactersIndexer")
    },
}
