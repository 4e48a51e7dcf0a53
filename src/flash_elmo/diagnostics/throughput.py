"""The tables that `flash-elmo bench` prints."""

import time

import numpy as np

from ..backends import placed
from ..backends.base import Backend
from ..checks.tolerance import compare
from ..model import Model
from ..settings import Settings
from ..weights import Weights
from .gpu_peers import torch_precision

_ROW = "{:<22} {:>14} {:>14} {:>12} {:>13}".format


def on_cpu(backends: list[Backend], weights: Weights, text: list[list[str]]) -> None:
    from . import measure  # loads the C++ kernels, which a GPU check does without

    print(measure.hardware() + "\n")
    if best := _whole_model(backends, weights, text).get("fp32"):
        peak = max(measure.peak_flops("fp32") for _ in range(3))
        reached = measure.needed_flops(weights, text) / sum(map(len, text)) * best
        print(f"\nAll at once, fp32 reaches {reached / peak:.0%} of {peak / 1e9:.0f} GFLOP/s peak.")


def on_gpu(backends: list[Backend], weights: Weights, text: list[list[str]]) -> None:
    from . import gpu_bench  # needs Triton

    for line in gpu_bench.report(backends, weights, text):
        print(line, flush=True)
    print("\nThe whole model, from tokens to arrays on the host:\n\n```")
    with torch_precision("fp32"):
        _whole_model(backends, weights, text)
    print("```")


def _whole_model(
    backends: list[Backend], weights: Weights, text: list[list[str]]
) -> dict[str, float]:
    """Print the table, and return each precision's rate for all the text at once."""
    print(_ROW("tokens a second", "one at a time", "all at once", "mean cosine", "worst cosine"))
    rates: dict[str, float] = {}
    plain, device = None, backends[0].device
    for settings in [Settings(backend="reference"), *(Settings(x.precision) for x in backends)]:
        alone, _ = _timed(Model("", placed(weights, device), settings), [[s] for s in text[::20]])
        together, vectors = _timed(Model("", placed(weights, device), settings), [text])
        name = "plain torch, fp32" if plain is None else f"flash-elmo, {settings.precision}"
        rates |= {} if plain is None else {settings.precision: together}
        plain = vectors if plain is None else plain
        error = compare(vectors, plain, settings.precision)
        cosines = f"{error.mean_cosine:.6f}", f"{error.worst_cosine:.6f}"
        print(_ROW(name, f"{alone:,.0f}", f"{together:,.0f}", *cosines), flush=True)
    return rates


def _timed(engine: Model, calls: list[list[list[str]]]) -> tuple[float, np.ndarray]:
    engine.embed([["<S>"]])  # one-off costs, such as loading kernels
    # Capturing graphs is another. A GPU has no word cache to warm.
    if str(engine.info["device"]).startswith("cuda"):
        engine.embed(calls[0])
    start = time.perf_counter()
    outputs = [vectors for call in calls for vectors in engine.embed(call)]
    seconds = time.perf_counter() - start
    layers = np.concatenate(outputs, axis=1)
    return layers.shape[1] / seconds, layers
