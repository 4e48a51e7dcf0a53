"""Do what `allennlp elmo` does, with its options, numbers and HDF5 layout."""

import argparse
import io
import sys
from pathlib import Path

from .. import elmo_file, embedder
from ..backends import BACKENDS, PRECISIONS
from ..formats.atomic import whole_or_nothing
from .arguments import positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input_file", type=Path, help="one tokenised sentence a line, or - for standard input")
    add("output_file", type=Path, help="the HDF5 file to write, which is replaced if it exists")
    layers = parser.add_mutually_exclusive_group(required=True)
    for name, about in (
        ("all", "every layer"),
        ("top", "the top layer"),
        ("average", "the mean of the layers"),
    ):
        layers.add_argument(
            f"--{name}", dest="layers", action="store_const", const=name, help=f"write {about}"
        )
    about = "a path or URL (default: the published English model's)"
    add("--options-file", default=embedder.DEFAULT_OPTIONS_FILE, help=about)
    add("--weight-file", default=embedder.DEFAULT_WEIGHT_FILE, help=about)
    add(
        "--batch-size",
        type=positive,
        default=embedder.DEFAULT_BATCH_SIZE,
        help="lines in a batch, which affects the vectors unless --stateless (default: 64)",
    )
    add("--cuda-device", type=int, default=-1, help="a GPU's number (default: -1, the CPU)")
    add("--forget-sentences", action="store_true", help=f"leave out {elmo_file.INDEX}")
    add("--use-sentence-keys", action="store_true", help="name datasets by sentence, not number")
    add("--file-friendly-logging", action="store_true", help="log progress in whole lines")
    add("--vocab-path", help="has no effect, as in AllenNLP")
    add("--include-package", action="append", help="has no effect")
    add = parser.add_argument_group("beyond AllenNLP").add_argument
    add("--stateless", action="store_true", help="make each line's vectors depend on it alone")
    add("--precision", choices=PRECISIONS, default="fp32", help="the arithmetic (default: fp32)")
    add("--backend", choices=BACKENDS, default="auto")


def run(args: argparse.Namespace) -> int:
    elmo_file.require_other(args.output_file, args.input_file, args.options_file, args.weight_file)
    lines = elmo_file.lines_at(args.input_file)
    keys = elmo_file.keys_of(lines, args.use_sentence_keys)
    indexed = not (args.forget_sentences or args.use_sentence_keys)
    progress = {"file": _Log(), "mininterval": 10} if args.file_friendly_logging else {}
    with whole_or_nothing(args.output_file, force=True) as path:
        model = embedder.ElmoEmbedder(
            args.options_file,
            args.weight_file,
            args.cuda_device,
            stateful=not args.stateless,
            precision=args.precision,
            backend=args.backend,
        )
        model._write(path, lines, keys, args.layers, args.batch_size, indexed, **progress)
    return 0


class _Log(io.TextIOBase):
    """Puts each drawing of a progress bar on a line of its own."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr)
        return len(text)
