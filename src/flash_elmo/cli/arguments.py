"""The options that several commands share."""

import argparse

from ..backends import PRECISIONS
from ..published import MODELS


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        required=True,
        help="a folder, a zip or its URL, two files or URLs as OPTIONS,WEIGHTS, a published model "
        f"({', '.join(MODELS)}), or an untrained seeded:original, :medium or :small",
    )
    parser.add_argument("--device", default="cpu", help="a torch device (default: cpu)")
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="fp32",
        help="the kernels' arithmetic (default: fp32)",
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)
