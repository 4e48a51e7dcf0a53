"""The options that several commands share."""

import argparse
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ..checkpoints.published import MODELS
from ..files.lines import name_of
from ..formats.inputs import FORMATS, TOKENISED, Input, format_of
from ..layout import LAYERS
from ..settings import DEFAULT_MODEL, PRECISIONS
from ..text.tokens import VERSION, Tokenizer, moses


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default=DEFAULT_MODEL,
        help="a folder, a zip, a packed file or its URL, two files or URLs as OPTIONS,WEIGHTS, "
        f"a published model ({', '.join(MODELS)}), "
        "or an untrained seeded:original, :medium or :small "
        "(default: mini, the small English model in this package)",
    )


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_argument(parser)
    parser.add_argument("--device", default="cpu", help="a torch device (default: cpu)")
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="the kernels' arithmetic (default: a packed file's own, and otherwise fp32)",
    )


def add_tokenizer_arguments(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--tokenize", action="store_true", help="cut raw text into tokens by Moses' rules")
    add("--language", help="the two-letter code of the rules for --tokenize (default: en)")
    parser.set_defaults(tokenizer_version=VERSION)  # unless something stored has its own


def raw_language(args: argparse.Namespace) -> str | None:
    """None for text that is tokenised already."""
    is_raw = args.tokenize or _splits(args)
    if args.language is not None and not is_raw:
        raise ValueError("--language has no effect without --tokenize.")
    return (args.language or "en").lower() if is_raw else None


def tokenizer(args: argparse.Namespace) -> Tokenizer:
    language = raw_language(args)
    return moses(language, args.tokenizer_version) if language else str.split


class _OneColumn(argparse.Action):
    def __call__(self, _: Any, args: argparse.Namespace, column: Any, __: Any = None) -> None:
        if (earlier := getattr(args, self.dest)) not in (None, column):
            warnings.warn(
                f"{self.option_strings[0]} takes one column, so {column!r} is read and "
                f"{earlier!r} is not.",
                stacklevel=2,
            )
        setattr(args, self.dest, column)


def add_input_arguments(
    parser: argparse.ArgumentParser, labels: bool = False, split: bool = True, pairs: bool = False
) -> None:
    """`labels` is for a command that reads them, and `split` offers to split raw text."""
    group = parser.add_argument_group("input", "Files are UTF-8, and may be compressed.")
    add, usual = group.add_argument, "conll" if labels else "text"
    add("--input-format", choices=FORMATS, help=f"(default: by the file's name, or else {usual})")
    about = "a name, or a number from 1 (default: {}, or CoNLL's {} column)"
    add_column = partial(add, action=_OneColumn, metavar="COLUMN")
    add_column("--text-column", help=about.format("text", "first"))
    if pairs:
        add_column("--pair-column", help="the second text, in a table of sentence pairs")
    if labels:
        add_column("--label-column", help=about.format("label", "last"))
    add_tokenizer_arguments(group)
    if split:
        add("--split-sentences", action="store_true", help="--tokenize, with a record a sentence")
        add("--unwrap", action="store_true", help="--split-sentences, joining hard-wrapped lines")
    add("--split-char", help="what separates the fields of a FASTA header (default: |)")
    add(
        "--id",
        type=int,
        help="the header's field that is the key, from 0, or -1 for all of it "
        "(default: 1, or the first word of a header with one field)",
    )


def input_of(args: argparse.Namespace, path: Path, shares_flags: bool = False) -> Input:
    """This file as the flags say to read it. A useless flag is refused, unless it is shared."""
    source = _input(args, path)
    if shares_flags:
        return source
    kind = source.kind(labelled="label_column" in args)
    is_read_as = f"{name_of(path)} is read as {kind}. Say what it is with --input-format."
    if kind != "fasta" and (args.split_char, args.id) != (None, None):
        raise ValueError("--split-char and --id are for FASTA. Add --input-format fasta.")
    if kind in ("text", "fasttext") and (source.text_column or source.label_column):
        raise ValueError(f"There are no columns to choose, as {is_read_as}")
    if kind in TOKENISED and source.split_sentences:
        raise ValueError(f"--split-sentences is for raw text, but {is_read_as}")
    return source


def further_input(args: argparse.Namespace, path: Path) -> Input:
    """A second file, which is read as the main input is, unless its name gives a format."""
    source = _input(args, path)
    return replace(source, format=None) if format_of(path) not in (None, source.format) else source


def add_warm_up_argument(parser: argparse._ActionsContainer) -> None:
    about = "start from the state that this text leaves"
    parser.add_argument("--warm-up", type=Path, metavar="FILE", help=about)


def warm_up_sentences(args: argparse.Namespace) -> list[list[str]]:
    if args.warm_up is None:
        return []
    sentences = list(further_input(args, args.warm_up).sentences())
    if not sentences:
        warnings.warn(f"{name_of(args.warm_up)} has no tokens to warm up on.", stacklevel=2)
    return sentences


def _input(args: argparse.Namespace, path: Path) -> Input:
    if args.split_char == "" or (args.id or 0) < -1:
        raise ValueError("--split-char cannot be empty, and --id counts from 0, or is -1.")
    return Input(
        path,
        args.input_format,
        raw_language(args),
        args.split_char or "|",
        args.id,
        args.text_column,
        getattr(args, "label_column", None),
        _splits(args),
        getattr(args, "unwrap", False),
        pair_column=getattr(args, "pair_column", None),
        tokenizer_version=args.tokenizer_version,
    )


def _splits(args: argparse.Namespace) -> bool:
    return "unwrap" in args and (args.split_sentences or args.unwrap)


def require_extra(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise ValueError(f"This command needs an extra: pip install 'flash-elmo[{extra}]'.")


def require_transfer() -> None:
    require_extra("transfer", "seqscore", "sklearn")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def layers(text: str) -> str:
    if text not in LAYERS and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not {', '.join(LAYERS)} or a layer's number")
    return text if text in LAYERS else str(int(text))


def _number(kind: type, valid: Callable[[float], bool], wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not valid(value := kind(text)):
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return value

    return number


above_zero = _number(float, lambda x: 0 < x < math.inf, "a number above 0")
fraction = _number(float, lambda x: 0 <= x < 1, "a number from 0 and below 1")
seed = _number(int, lambda n: 0 <= n < 2**63, "a whole number from 0")
