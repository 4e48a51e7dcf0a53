"""Which contenders can run a model here, and the vectors that they must all give."""

from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ... import backends
from ...checkpoints.packed import PackedModel
from ...checkpoints.sources import label, read_for_predicting
from ...checkpoints.writer import model_files
from ...model import Model
from ...settings import GPU_PRECISIONS, Settings
from ...weights import Weights, digest
from .contenders import (
    ALLENNLP,
    ONNX_RUNTIME,
    OUR_MODULE,
    OURS,
    PLAIN_TORCH,
    Batch,
    Contender,
    Exported,
    Loaded,
    Module,
)

FLOAT64_REFERENCE, FP32_KERNELS = "the float64 reference", "flash-elmo's fp32 kernels"


@dataclass
class Lineup:
    model_sha256: str | None
    contenders: list[Contender]
    exact: np.ndarray | None = None  # the layers of the sentences that are checked
    exact_source: str | None = None
    notes: list[str] = field(default_factory=list)  # on what cannot run, and how to mend that


def line_up(model: str, device: str, precisions: list[str], checked: Batch, folder: Path) -> Lineup:
    """No precisions stands for the usual ones. The contenders' files are written into `folder`."""
    found = read_for_predicting(model, with_softmax=False)
    if isinstance(found, PackedModel):
        return _packed(model, found, device, precisions)
    weights, has_torch = found[0], find_spec("torch") is not None
    precisions = precisions or _usual_precisions(device)
    lineup = Lineup(digest(weights), [])
    if has_torch:
        from ..exact import Exact

        lineup.exact, lineup.exact_source = Exact(weights, checked).fresh.numpy(), FLOAT64_REFERENCE
    else:
        layers = Model(label(model), weights, Settings(cache_mb=0)).embed(checked)
        lineup.exact, lineup.exact_source = np.concatenate(layers, axis=1), FP32_KERNELS

    if weights.encoder.lexicon is None:
        for name, content in model_files(weights, "float32").items():
            (folder / name).write_bytes(content)
        model = str(folder)
        _add_allennlp(lineup, folder, device, has_torch)
        if device == "cpu":
            _add_onnx_runtime(lineup, weights, folder)
    else:
        lineup.notes.append("Neither AllenNLP nor ONNX Runtime can run an ELMoForManyLangs model.")
    if has_torch and ALLENNLP not in (contender.name for contender in lineup.contenders):
        plain = partial(Loaded, model, device, "fp32", "reference")
        lineup.contenders.insert(0, Contender(PLAIN_TORCH, "fp32", plain))
    if has_torch and weights.encoder.lexicon is None and "fp32" in precisions:
        module = partial(Module, folder, device, is_ours=True)
        lineup.contenders.append(Contender(OUR_MODULE, "fp32", module))
    lineup.contenders += [_ours(model, device, precision) for precision in precisions]
    return lineup


def installed_version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def _usual_precisions(device: str) -> list[str]:
    if device == "cpu":
        return ["fp32", "int16", "int8"]
    gpu = backends.usable_device(device)
    return [precision for precision in GPU_PRECISIONS if backends.available(gpu, precision)]


def _ours(model: str, device: str, precision: str) -> Contender:
    return Contender(OURS, precision, partial(Loaded, model, device, precision))


def _packed(model: str, packed: PackedModel, device: str, precisions: list[str]) -> Lineup:
    for precision in precisions or [packed.origin.precision]:
        packed.require(device, precision, "auto")
    note = (
        "A packed model lacks the float32 weights, so no rival runs and no error is measured. "
        "For those, give the model that it was packed from."
    )
    contenders = [_ours(model, device, packed.origin.precision)]
    return Lineup(packed.origin.model_sha256, contenders, notes=[note])


def _add_allennlp(lineup: Lineup, folder: Path, device: str, has_torch: bool) -> None:
    if has_torch and installed_version("allennlp"):
        theirs = partial(Module, folder, device, is_ours=False)
        lineup.contenders.append(Contender(ALLENNLP, "fp32", theirs))
    else:
        command = "pip install --no-deps allennlp==2.10.1"
        command = command if has_torch else f"pip install torch && {command}"
        lineup.notes.append(f"To time AllenNLP too, run `{command}`.")


def _add_onnx_runtime(lineup: Lineup, weights: Weights, folder: Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        lineup.notes.append("To time ONNX Runtime too, run `pip install onnx onnxruntime`.")
        return
    from ...checkpoints.onnx_graph import onnx_model

    path = folder / "model.onnx"
    try:
        path.write_bytes(onnx_model(weights).SerializeToString())
    except ValueError as error:
        lineup.notes.append(f"ONNX Runtime is left out. {error}")
    else:
        lineup.contenders.append(Contender(ONNX_RUNTIME, "fp32", partial(Exported, path)))
