"""Everything that is timed, behind one interface. Imports are late, as start-up is timed too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch

Batch = list[list[str]]

ALLENNLP = "AllenNLP"
TORCH = "torch"
ONNX, ONNX_INT8 = "ONNX Runtime", "ONNX Runtime int8"
DROP_IN = "flash-elmo `Elmo`, no cache"
OURS = "flash-elmo"
OURS_INT16, OURS_BF16, OURS_INT8 = (f"{OURS} {name}" for name in ("int16", "bf16", "int8"))
FP32_PEERS = (TORCH, ONNX)
NAMES = (ALLENNLP, *FP32_PEERS, DROP_IN, OURS, OURS_INT16, OURS_BF16, ONNX_INT8, OURS_INT8)


def precision_of(name: str) -> str:
    return name.split()[-1] if name.endswith(("int16", "bf16", "int8")) else "fp32"


def backend_of(name: str) -> Any:
    if name == TORCH:
        from .peers.plain_torch import TorchBackend

        return TorchBackend()
    if name in (ONNX, ONNX_INT8):
        from .peers.onnx_runtime import OnnxBackend

        return OnnxBackend(precision_of(name))
    from flash_elmo.backends import available

    return available("cpu", precision_of(name), beside_torch=False)[0]


@contextmanager
def best_settings(name: str) -> Iterator[None]:
    """ONNX Runtime has its own threads, which torch's would compete with."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1 if name in (ONNX, ONNX_INT8) else threads)
    try:
        with torch.no_grad():
            yield
    finally:
        torch.set_num_threads(threads)


class Module:
    """An `Elmo`, with carried state. It gives the average of the layers."""

    def __init__(self, name: str, folder: Path, **arguments: Any) -> None:
        files = folder / "options.json", folder / "weights.hdf5"
        if name == ALLENNLP:
            from .peers import allennlp_import

            package, settings = allennlp_import.load(), {}
        else:
            import flash_elmo

            package, settings = flash_elmo, {"cache_mb": 0}
        self.elmo = package.Elmo(*files, 1, **settings, **arguments).eval()
        self.to_ids = package.batch_to_ids

    def reset(self) -> None:
        self.elmo._elmo_lstm._elmo_lstm.reset_states()

    def embed(self, batch: Batch) -> list[Any]:
        (mixed,) = self.elmo(self.to_ids(batch))["elmo_representations"]
        return [row[None, : len(sentence)] for row, sentence in zip(mixed, batch, strict=True)]


class Loaded:
    """`flash_elmo.load()`, stateless, on our kernels or a peer's. It gives every layer."""

    def __init__(self, name: str, folder: Path) -> None:
        import flash_elmo

        backend = backend_of(name)
        with (
            mock.patch("flash_elmo.engine.choose", return_value=backend),
            mock.patch("flash_elmo.engine.self_check.verify"),
        ):
            self._model = flash_elmo.load(folder)
        # `Model.embed` would hold a peer to the tolerances of our own kernels.
        caller: Any = self._model if name.startswith(OURS) else self._model._engine
        self.embed: Callable[[Batch], list[Any]] = caller.embed

    def reset(self) -> None:
        for cache in (self._model._engine.encoder.cache, *self._model._engine.stack.caches):
            cache.clear()


def make(name: str, folder: Path) -> Module | Loaded:
    return (Module if name in (ALLENNLP, DROP_IN) else Loaded)(name, folder)
