"""Print each line's label or tags, from a model that `fit` made."""

import argparse
from pathlib import Path

from torch import Tensor

from ..backends import PRECISIONS, Settings, usable_device
from ..engine import open_engine
from ..engine.batches import SENTENCES_AT_ONCE, groups_of
from ..formats.text import moses, read_sentences
from .arguments import add_tokenizer_arguments, positive, raw_language, require_transfer
from .terminal import shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="the --out of `fit`")
    add("text", type=Path, help="one text a line, perhaps gzipped, or - for standard input")
    add("--task", type=positive, default=1, help="which of several, in fit's order (default: 1)")
    add("--model", help="where the frozen biLM is, if it has moved")
    add("--device", default="cpu", help="a torch device (default: cpu)")
    add("--precision", choices=PRECISIONS, default="fp32", help="the biLM's (default: fp32)")
    add_tokenizer_arguments(parser)


def run(args: argparse.Namespace) -> int:
    require_transfer()
    from ..transfer.bilms import Frozen
    from ..transfer.fitting import predict
    from ..transfer.task_folder import read_saved

    device = usable_device(args.device)
    head, weights, language = read_saved(args.folder, args.task, args.model)
    engine = open_engine(weights, device, Settings(args.precision))
    language = raw_language(args) or language
    lines = read_sentences(args.text, moses(language) if language else str.split)

    def layers(batch: list[list[str]]) -> Tensor:
        return Frozen(engine.embed, batch, device)(batch)

    for some in groups_of(lines, SENTENCES_AT_ONCE):
        for labels, tokens in zip(predict(head.to(device), layers, some), some, strict=True):
            print(*(shown(" ".join(part)) for part in (labels, tokens) if part), sep="\t")
    return 0
