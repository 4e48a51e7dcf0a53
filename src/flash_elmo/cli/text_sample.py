"""The flags with which `validate` and `bench` take a sample of the user's text."""

import argparse
from pathlib import Path

from ..formats.inputs import Input
from .arguments import add_input_arguments, input_of, positive, refuse_flags

# The input flags that make a file anything but lines of tokens, apart from --input-format.
READING_FLAGS = (
    "--text-column",
    "--key-column",
    "--tokenize",
    "--language",
    "--split-sentences",
    "--unwrap",
    "--residues",
    "--drop-gaps",
    "--keep-gaps",
    "--split-char",
    "--id",
)


def add_text_arguments(parser: argparse.ArgumentParser, default: str, max_tokens: int) -> None:
    add = parser.add_argument
    add(
        "--text",
        type=Path,
        metavar="FILE",
        help=f"any file that `embed` reads (default: {default})",
    )
    about = f"how much of the text to use (default: {max_tokens})"
    add("--max-tokens", type=positive, default=max_tokens, help=about)
    add_input_arguments(parser)


def text_input(args: argparse.Namespace) -> Input | None:
    if args.text:
        return input_of(args, args.text)
    refuse_flags(args, "--input-format", *READING_FLAGS, because="needs a file, as --text")
    return None
