"""Times LSTM layers alone, or inside flair, Stanza, fastai and Resemblyzer."""

import argparse
import warnings
from importlib.metadata import version
from pathlib import Path

from flash_elmo.diagnostics import measure
from flash_elmo.diagnostics.synthetic import synthetic_text
from flash_elmo.formats.text import read_sentences

from ..pages import rewrite, table
from . import layers, tables, whole
from .layers import Text
from .shapes import SHAPES, WORKLOADS


def _layer_tables(shapes: list[str], text: Text, enough: float) -> list[str]:
    times = {x: layers.inference(SHAPES[x], text, enough) for x in shapes}
    steps = {x: layers.training(SHAPES[x], text, enough) for x in shapes if SHAPES[x].packed}
    each = [tables.inference(work, {x: times[x][work] for x in shapes}) for work in WORKLOADS]
    return [*each, tables.training(steps)]


def _library_table(text: Text) -> str:
    header = ["32 sentences, in the library's own code", "seconds before", *whole.PRECISIONS]
    return table(header, whole.rows(text[:: max(len(text) // 32, 1)][:32]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.lstm", description=__doc__)
    parser.add_argument("--text", type=Path, help="one tokenised sentence a line")
    parser.add_argument("--page", type=Path, help="write the tables into this page")
    parser.add_argument(
        "--shapes", nargs="+", choices=SHAPES, help="print only these layers' times"
    )
    parser.add_argument("--libraries", action="store_true", help="time the libraries instead")
    parser.add_argument("--seconds", type=float, default=0.7, help="enough for one contender")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers' notices
    text = list(filter(None, read_sentences(args.text))) if args.text else synthetic_text(2001)
    if args.libraries:
        section, packages, parts = "libraries", ["torch"], [_library_table(text)]
    else:
        section, packages = "layers", ["torch", "onnxruntime", "openvino"]
        parts = _layer_tables(args.shapes or list(SHAPES), text, args.seconds)
    versions = ", ".join(f"{x} {version(x)}" for x in packages)
    setting = f"These figures were measured on {measure.hardware()}.\nThe run used {versions}."
    rewrite(None if args.shapes else args.page, section, "\n\n".join([setting, *parts]) + "\n")


if __name__ == "__main__":
    main()
