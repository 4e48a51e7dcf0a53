"""Do what `allennlp elmo` does, with its options, numbers and HDF5 layout."""

import argparse
import io
import sys
from itertools import chain
from pathlib import Path

from ..checkpoints.published import MODELS
from ..files.destination import require_apart, whole_or_nothing
from ..formats import allennlp_hdf5
from ..settings import BACKENDS, PRECISIONS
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
    options_file, weight_file = MODELS["original"]
    about = "a path or URL (default: the published English model's)"
    add("--options-file", default=options_file, help=about)
    add("--weight-file", default=weight_file, help=about)
    add(
        "--batch-size",
        type=positive,
        default=64,
        help="lines in a batch, which affects the vectors unless --stateless (default: 64)",
    )
    add("--cuda-device", type=int, default=-1, help="a GPU's number (default: -1, the CPU)")
    add("--forget-sentences", action="store_true", help=f"leave out {allennlp_hdf5.INDEX}")
    add("--use-sentence-keys", action="store_true", help="name datasets by sentence, not number")
    add("--file-friendly-logging", action="store_true", help="log progress in whole lines")
    add("--vocab-path", help="has no effect, as in AllenNLP")
    add("--include-package", action="append", help="has no effect")
    add = parser.add_argument_group("beyond AllenNLP").add_argument
    add("--stateless", action="store_true", help="make each line's vectors depend on it alone")
    add("--precision", choices=PRECISIONS, default="fp32", help="the arithmetic (default: fp32)")
    add("--backend", choices=BACKENDS, default="auto")


def run(args: argparse.Namespace) -> int:
    from ..batches import groups_of
    from ..checkpoints.sources import files_of, label
    from ..model import load

    files = args.options_file, args.weight_file
    require_apart([args.output_file], [args.input_file, *files_of(files)])
    lines = allennlp_hdf5.lines_at(args.input_file)
    contents = allennlp_hdf5.Contents(
        lines, args.layers, args.forget_sentences, args.use_sentence_keys
    )
    about = {
        "model": label(args.weight_file),
        "precision": args.precision,
        "stateful": not args.stateless,
        "batch_size": args.batch_size,
    }
    progress = {"file": _Log(), "mininterval": 10} if args.file_friendly_logging else {}
    device = f"cuda:{args.cuda_device}" if args.cuda_device >= 0 else "cpu"
    with whole_or_nothing(args.output_file) as path:
        model = load(files, device, not args.stateless, args.precision, args.backend, softmax=False)
        batches = map(model.embed_batch, groups_of(contents.sentences, args.batch_size))
        contents.write(path, chain.from_iterable(batches), about, **progress)
    return 0


class _Log(io.TextIOBase):
    """Puts each drawing of a progress bar on a line of its own."""

    def write(self, text: str) -> int:
        if text.strip():
            print(text.strip(), file=sys.stderr)
        return len(text)
