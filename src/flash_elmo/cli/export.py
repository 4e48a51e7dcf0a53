"""Write the biLM as one ONNX file, for any batch size and length."""

import argparse
from pathlib import Path

from ..files.destination import check_free, require_apart, whole_or_nothing
from ..settings import DEFAULT_MODEL
from .arguments import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("output", type=Path, help="the file to write, such as elmo.onnx")
    add("--model", default=DEFAULT_MODEL, help="as for `embed` (default: mini)")
    add("--force", action="store_true", help="replace the output if it exists")


def run(args: argparse.Namespace) -> int:
    require_extra("onnx")
    from ..checkpoints.onnx_graph import onnx_model
    from ..checkpoints.sources import files_of, read_model

    require_apart([args.output], files_of(args.model))
    with whole_or_nothing(args.output, lambda: check_free(args.output, args.force)) as path:
        path.write_bytes(onnx_model(read_model(args.model)).SerializeToString())
    return 0
