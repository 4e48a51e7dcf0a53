"""Measure tokens a second on your model and machine. On a GPU, also compare with cuDNN."""

import argparse
from pathlib import Path

from ..formats.text import read_sample
from ..settings import PRECISIONS
from .arguments import add_model_arguments, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--text", type=Path, help="one tokenised sentence a line")
    parser.add_argument(
        "--max-tokens", type=positive, default=4000, help="how much text to use (default: 4000)"
    )


def run(args: argparse.Namespace) -> int:
    from ..backends import available, usable_device
    from ..checkpoints.sources import label, read_model
    from ..diagnostics.synthetic import synthetic_text
    from ..diagnostics.throughput import on_cpu, on_gpu

    device, wanted = usable_device(args.device), [args.precision] if args.precision else PRECISIONS
    backends = [found[0] for precision in wanted if (found := available(device, precision))]
    if not backends:
        raise ValueError(f"There are no such kernels to measure on {args.device}.")
    if args.text:
        text = read_sample(args.text, args.max_tokens)
    else:
        text = synthetic_text(1 + args.max_tokens // 13)
    weights = read_model(args.model)
    print(f"{label(args.model)!r}, {sum(map(len, text)):,} tokens, word cache cold")
    (on_gpu if device.type == "cuda" else on_cpu)(backends, weights, text)
    return 0
