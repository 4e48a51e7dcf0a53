"""Measure tokens a second on your model and machine, at each precision and in plain torch."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

from ..backends import PRECISIONS, Settings, available, usable_device
from ..checkpoints.sources import label, read_model
from ..diagnostics.synthetic import synthetic_text
from ..engine import Engine, open_engine
from ..engine.tolerance import compare
from ..formats.text import read_sample
from .arguments import add_model_arguments, positive

_ROW = "{:<22} {:>14} {:>14} {:>12} {:>13}".format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.set_defaults(precision=None)
    parser.add_argument("--text", type=Path, help="one tokenised sentence a line")
    parser.add_argument(
        "--max-tokens", type=positive, default=4000, help="how much text to use (default: 4000)"
    )


def run(args: argparse.Namespace) -> int:
    from ..diagnostics import measure  # loads the C++ kernels, which a GPU check does without

    device = usable_device(args.device)
    precisions = [
        p for p in ([args.precision] if args.precision else PRECISIONS) if available(device, p)
    ]
    if not precisions:
        raise ValueError(f"There are no such kernels to measure on {args.device}.")
    if args.text:
        text = read_sample(args.text, args.max_tokens)
    else:
        text = synthetic_text(1 + args.max_tokens // 13)
    weights = read_model(args.model)
    print(f"{label(args.model)!r}, {sum(map(len, text)):,} tokens, word cache cold")
    print(torch.cuda.get_device_name(device) if device.type == "cuda" else measure.hardware())
    print(
        "\n"
        + _ROW("tokens a second", "one at a time", "all at once", "mean cosine", "worst cosine")
    )
    plain, best = None, 0.0
    for settings in [Settings(backend="reference"), *(Settings(p) for p in precisions)]:
        alone, _ = _timed(open_engine(weights, device, settings), [[s] for s in text[::20]])
        together, vectors = _timed(open_engine(weights, device, settings), [text])
        name = "plain torch, fp32" if plain is None else f"flash-elmo, {settings.precision}"
        best = together if plain is not None and settings.precision == "fp32" else best
        plain = vectors if plain is None else plain
        error = compare(vectors, plain, settings.precision)
        cosines = f"{error.mean_cosine:.6f}", f"{error.worst_cosine:.6f}"
        print(_ROW(name, f"{alone:,.0f}", f"{together:,.0f}", *cosines), flush=True)
    if device.type == "cpu" and best:
        peak = max(measure.peak_flops("fp32") for _ in range(3))
        reached = measure.needed_flops(weights, text) / sum(map(len, text)) * best
        print(f"\nAll at once, fp32 reaches {reached / peak:.0%} of {peak / 1e9:.0f} GFLOP/s peak.")
    return 0


def _timed(engine: Engine, calls: list[list[list[str]]]) -> tuple[float, torch.Tensor]:
    engine.embed([["<S>"]])  # one-off costs, such as loading kernels
    start = time.perf_counter()
    outputs = [vectors for call in calls for vectors in engine.embed(call)]
    seconds = time.perf_counter() - start
    layers = torch.from_numpy(np.concatenate(outputs, axis=1))
    return layers.shape[1] / seconds, layers
