"""The command line of an analysis that takes any model."""

import argparse
from collections.abc import Callable
from pathlib import Path

from flash_elmo.model import Model, load

from ..pages import rewrite


def run(name: str, about: str, markdown: Callable[[Model, str, Path], str]) -> None:
    """`name` is the module's, and that of its section of the page."""
    parser = argparse.ArgumentParser(prog=f"python -m bench.transfer.{name}", description=about)
    parser.add_argument("data", type=Path, help="the folder that the study's README describes")
    parser.add_argument("--model", default="mini", help="as for flash-elmo (default: mini)")
    parser.add_argument("--page", type=Path, help="the page to write the table into")
    args = parser.parse_args()
    try:
        text = markdown(load(args.model), f"`{args.model}`", args.data)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    rewrite(args.page, name, text + "\n")
