"""Write the vectors of each line of a tokenised text to an HDF5 file."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import h5py
from tqdm import tqdm

from ..backends import BACKENDS
from ..formats.atomic import whole_or_nothing
from ..formats.text import read_sentences
from ..model import load
from ..sources import label
from .arguments import add_model_arguments

_FORMAT_VERSION = 1
_READ_AHEAD_TOKENS = 200_000  # sorted by length together


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="UTF-8 text, one tokenised sentence a line")
    parser.add_argument("output", type=Path, help="gets one dataset a line, named 0, 1, 2, ...")
    add_model_arguments(parser)
    parser.add_argument("--backend", choices=BACKENDS, default="auto")
    parser.add_argument("--stateful", action="store_true", help="carry state, as AllenNLP does")
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")


def run(args: argparse.Namespace) -> int:
    if args.output.exists() and args.output.samefile(args.input):
        raise ValueError(f"{args.output} is the input too. Give another name for the output.")
    with whole_or_nothing(args.output, args.force) as partial:
        # A first pass finds a bad line before any work is done. A pipe can be read only once.
        is_pipe = args.input.is_fifo() or args.input.is_char_device()
        total = None if is_pipe else sum(map(len, read_sentences(args.input)))
        model = load(args.model, args.device, args.stateful, args.precision, args.backend)
        model._drop_unpacked_weights()
        with h5py.File(partial, "w") as out, tqdm(total=total, unit=" tokens") as progress:
            out.attrs.update(
                format_version=_FORMAT_VERSION,
                model=label(args.model),
                precision=args.precision,
                stateful=args.stateful,
            )
            first = 0
            for sentences in _chunks(read_sentences(args.input)):
                for i, vectors in model._embed_each(sentences):
                    out[str(first + i)] = vectors
                    progress.update(vectors.shape[1])
                first += len(sentences)
    return 0


def _chunks(sentences: Iterable[list[str]]) -> Iterator[list[list[str]]]:
    """Whole batches of 64, so that carried state does not depend on where a chunk ends."""
    chunk: list[list[str]] = []
    tokens = 0
    for sentence in sentences:
        chunk.append(sentence)
        tokens += len(sentence) + 1
        if tokens >= _READ_AHEAD_TOKENS and len(chunk) % 64 == 0:
            yield chunk
            chunk, tokens = [], 0
    yield chunk
