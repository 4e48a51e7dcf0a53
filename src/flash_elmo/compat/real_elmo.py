"""flash-elmo's ELMo inside the real AllenNLP, which must be imported already."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, List  # noqa: UP035

from allennlp.common import FromParams
from allennlp.models import Model, archival
from allennlp.modules import elmo_lstm, highway, lstm_cell_with_projection, scalar_mix
from torch import nn

from .. import elmo
from ..checkpoints import archive, tars
from ..checkpoints.reader import Checkpoint
from ..checkpoints.weight_file import read_tensors
from ..modules.elmo_lstm import ElmoLstm
from ..modules.highway import Highway
from ..modules.lstm_cell import LstmCellWithProjection
from ..scalar_mix import ScalarMix
from . import install
from .allennlp_names import NAMES

_OURS: dict[type, type[nn.Module]] = {
    elmo_lstm.ElmoLstm: ElmoLstm,
    highway.Highway: Highway,
    lstm_cell_with_projection.LstmCellWithProjection: LstmCellWithProjection,
    scalar_mix.ScalarMix: ScalarMix,
}


class _Saved:
    """A model that AllenNLP is loading, whose weights hold those of each `Elmo` that it builds."""

    def __init__(self, folder: Path, weights: Path) -> None:
        self._folder, self._weights, self._built = folder, weights, 0
        self._bilms: list[archive.Arrays] | None = None

    def next_checkpoint(self, options_file: str) -> Checkpoint | None:
        """Only its sizes and options count: AllenNLP then loads each weight by its name."""
        if self._bilms is None:
            found = archive.bilms_in(read_tensors(self._weights), "the archive")
            self._bilms = list(found.values())
        if not self._bilms:
            return None
        arrays = self._bilms[min(self._built, len(self._bilms) - 1)]
        self._built += 1
        own = archive.local_options(options_file)
        options = own or archive.carried_options(self._folder, options_file)
        way_out = (
            "Override options_file with a file on this machine, or with a published one's name "
            "such as elmo_2x4096_512_2048cnn_2xhighway_options.json for the published values."
        )
        return archive.checkpoint_of(arrays, "The archive", options, [options_file], way_out)


_loading: ContextVar[_Saved | None] = ContextVar("loading", default=None)


class Elmo(elmo.Elmo, FromParams):
    """`flash_elmo.Elmo`, with the annotations by which AllenNLP reads a configuration."""

    __module__ = "allennlp.modules.elmo"  # so that plain `install()` also loads its pickles

    def __init__(
        self,
        options_file: str,
        weight_file: str,
        num_output_representations: int,
        requires_grad: bool = False,
        do_layer_norm: bool = False,
        dropout: float = 0.5,
        vocab_to_cache: List[str] | None = None,  # noqa: UP006
        keep_sentence_boundaries: bool = False,
        scalar_mix_parameters: List[float] | None = None,  # noqa: UP006
        module: nn.Module = None,  # type: ignore[assignment]
        *,
        stateful: bool = True,
        precision: str = "fp32",
        backend: str = "auto",
        cache_mb: float = 256,
    ) -> None:
        saved = _loading.get() if module is None else None
        super().__init__(
            options_file,
            (saved and saved.next_checkpoint(str(options_file))) or weight_file,
            num_output_representations,
            requires_grad,
            do_layer_norm,
            dropout,
            vocab_to_cache,
            keep_sentence_boundaries,
            scalar_mix_parameters,
            module,
            stateful=stateful,
            precision=precision,
            backend=backend,
            cache_mb=cache_mb,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """AllenNLP's own pickles name its own layers, which the kernels do not stand in for."""
        super().__setstate__(state)
        own = isinstance(self._elmo_lstm, elmo._ElmoBiLm)  # noqa: SLF001
        for layer in self.modules() if own else ():
            layer.__class__ = _OURS.get(type(layer), type(layer))


def replace_elmo() -> None:
    ours = {name: getattr(elmo, name) for name in elmo.__all__} | {"Elmo": Elmo}
    vars(import_module("allennlp.modules.elmo")).update(ours)
    for user in "modules", "modules.token_embedders.elmo_token_embedder":
        vars(import_module(f"allennlp.{user}"))["Elmo"] = Elmo
    commands: Any = import_module("allennlp.commands")
    commands.elmo = sys.modules["allennlp.commands.elmo"] = ModuleType("allennlp.commands.elmo")
    vars(commands.elmo).update(NAMES["commands.elmo"])
    main, load = commands.main, Model.load.__func__

    @wraps(main)
    def main_with_workers(*args: Any, **kwargs: Any) -> None:
        install(real=True)  # its command has put its own folder first, where workers would look
        main(*args, **kwargs)

    @wraps(load)
    def load_without_files(
        cls: type, config: Any, serialization_dir: Any, weights_file: Any = None, *a: Any, **k: Any
    ) -> Any:
        folder = Path(serialization_dir)
        with _as_loading(_Saved(folder, Path(weights_file or folder / "best.th"))):
            return load(cls, config, serialization_dir, weights_file, *a, **k)

    commands.main, Model.load = main_with_workers, classmethod(load_without_files)
    archival.extracted_archive = _extracted_archive


@contextmanager
def _extracted_archive(resolved_archive_file: str | Path, cleanup: bool = True) -> Iterator[str]:
    """AllenNLP's own function lets an archive's paths and links lead outside the folder."""
    folder = tempfile.mkdtemp()
    try:
        tars.unpack(Path(resolved_archive_file), Path(folder))
        yield folder
    finally:
        if cleanup:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _as_loading(saved: _Saved) -> Iterator[None]:
    token = _loading.set(saved)
    try:
        yield
    finally:
        _loading.reset(token)
